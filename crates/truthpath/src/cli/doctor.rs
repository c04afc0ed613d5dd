use crate::flags::DeviceFlags;
use crate::terminal;

/// Check this machine, and that its device computes what the CPU does; downloads nothing
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  truthpath doctor
  truthpath doctor --device cuda:0,cuda:1")]
pub struct Args {
    #[command(flatten)]
    device: DeviceFlags,
}

pub fn run(Args { device }: Args) -> anyhow::Result<()> {
    let diagnosis = truthpath::command::doctor(&device.device.unwrap_or_default(), device.dtype);
    terminal::print(&diagnosis)?;
    anyhow::ensure!(
        diagnosis.is_healthy(),
        "a check failed; its remedy stands below it"
    );
    Ok(())
}
