//! Draws the study's two main figures, a heat map and a report from made-up curves and questions.
//!
//! `cargo run -p truthpath-report --example synthetic -- FOLDER [MODELS [DATASETS [QUESTIONS]]]`

use std::error::Error;
use std::fs;
use std::path::PathBuf;

use truthpath_report::{
    Axis, Cell, Figure, Group, HeatMap, Panel, PathwayRow, Question, QuestionSet, Report, Section,
    Table, VerdictRow, answer_accuracy, verdict_split,
};

const NOTE: &str = "Synthetic data: these figures come from a formula, not from any model.";
/// The size of the two groups together.
const QUESTIONS: usize = 600;
const MODELS: [(&str, usize); 6] = [
    ("Synthetic-32", 32),
    ("Synthetic-80", 80),
    ("Synthetic-16", 16),
    (
        "made-up/A-Synthetic-Model-With-A-Very-Long-Name-Instruct-v0.2-merged-bf16",
        28,
    ),
    ("Synthetic-2", 2),
    ("Synthetic-48", 48),
];

fn main() -> Result<(), Box<dyn Error>> {
    let mut arguments = std::env::args().skip(1);
    let folder = PathBuf::from(arguments.next().ok_or("name a folder to write to")?);
    let models = arguments.next().map_or(Ok(2), |count| count.parse())?;
    let datasets = arguments.next().map_or(Ok(4), |count| count.parse())?;
    let questions = arguments
        .next()
        .map_or(Ok(QUESTIONS), |count| count.parse())?;

    let (mut pathways, mut verdicts, mut sets) = (Vec::new(), Vec::new(), Vec::new());
    let mut auroc = Figure::new("Probe AUROC by Layer").note(NOTE);
    let mut table =
        Table::new(["Model", "Dataset", "Questions", "AUROC"]).caption("At the last layer");
    for (model, layers) in MODELS.into_iter().take(models) {
        let mut map = HeatMap::new(Axis::new("AUROC").covering(0.5, 1.0));
        let mut names = Vec::new();
        for set in 0..datasets {
            let mut aurocs = Vec::new();
            let dataset = format!("Toy set {}", set + 1);
            for layer in 0..layers {
                let (pathway, verdict, auroc) = made_up(model, &dataset, set, layer, layers);
                if layer + 1 == layers {
                    let score = Cell::number(auroc, 3);
                    table = table.row([
                        model.into(),
                        Cell::dataset(&dataset),
                        QUESTIONS.into(),
                        score,
                    ]);
                }
                pathways.push(pathway);
                verdicts.push(verdict);
                aurocs.push(auroc);
            }
            map = map.row(aurocs);
            let asked = (0..questions).map(|index| question(set * questions + index, layers));
            sets.push(QuestionSet::new(model, &dataset, asked));
            names.push(dataset);
        }
        let (x, y) = (
            Axis::new("Layer").whole_numbers(),
            Axis::new("").datasets(names),
        );
        auroc = auroc.panel(Panel::new(model, x, y).heat_map(map));
    }

    let accuracy = answer_accuracy(&pathways, NOTE)?;
    let control = verdict_split(&verdicts, NOTE)?;
    fs::create_dir_all(&folder)?;
    for (name, figure) in [
        ("answer_accuracy", &accuracy),
        ("verdict_split", &control),
        ("probe_auroc", &auroc),
    ] {
        fs::write(folder.join(format!("{name}.svg")), figure.to_svg())?;
        fs::write(folder.join(format!("{name}.png")), figure.to_png()?)?;
        fs::write(folder.join(format!("{name}.pdf")), figure.to_pdf()?)?;
    }

    print!("{}", table.to_text());
    let report = Report::new("A synthetic study")
        .subtitle("What a report looks like")
        .section(
            Section::new("Pathways")
                .notice(NOTE)
                .side_by_side(accuracy, control),
        )
        .section(
            Section::new("Probes")
                .paragraph("No probe was trained.")
                .figure(auroc)
                .table(table),
        )
        .section(Section::new("Questions").questions(sets))
        .section(Section::new("Settings").settings([
            ("Source", "sines and exponentials"),
            ("Prompt", "Q: {question}\nA:"),
        ]));
    fs::write(folder.join("report.html"), report.to_html())?;
    Ok(())
}

/// Curves that rise with depth and wobble, with too few Q-Anchored questions in some early layers.
fn made_up(
    model: &str,
    dataset: &str,
    set: usize,
    layer: usize,
    layers: usize,
) -> (PathwayRow, VerdictRow, Option<f64>) {
    let rise = 1.0 - (-5.0 * layer as f64 / layers as f64).exp();
    let wobble = |phase: f64| (layer as f64 * 1.3 + set as f64 * 2.1 + phase).sin();
    let level = (set as f64 * 0.38) % 1.0;
    let split = |phase: f64| {
        let is_scarce = layer < 4 && (layer + set) % 2 == 1;
        let n = if is_scarce {
            4
        } else {
            (25.0 + 170.0 * rise) as usize
        };
        let high = 0.45 + (0.47 - 0.3 * level) * rise + 0.02 * wobble(phase);
        let low = 0.38 - (0.1 + 0.25 * level) * rise + 0.01 * wobble(phase + 2.0);
        (group(n, high), group(QUESTIONS - n, low))
    };
    let ((q_anchored, a_anchored), (said_correct, said_wrong)) = (split(0.0), split(0.6));
    let kappa = 0.2 + (0.75 - 0.3 * level) * rise + 0.04 * wobble(1.0);
    let auroc = Some(0.6 + (0.33 - 0.2 * level) * rise + 0.006 * wobble(3.0));
    (
        PathwayRow::new(model, dataset, layer, q_anchored, a_anchored),
        VerdictRow::new(model, dataset, layer, said_correct, said_wrong).kappa(kappa),
        auroc,
    )
}

/// A group with the 95% Wilson interval of its accuracy.
fn group(n: usize, value: f64) -> Group {
    let k = 1.96_f64.powi(2) / n as f64;
    let centre = (value + k / 2.0) / (1.0 + k);
    let half = (k * value * (1.0 - value) + k * k / 4.0).sqrt() / (1.0 + k);
    Group::new(n).accuracy(value, centre - half, centre + half)
}

/// A sum, whose reply is off by one two times in three.
fn question(number: usize, layers: usize) -> Question {
    let (left, right) = (number * 37 % 9973, number * 91 % 997);
    let opening = "If you add them up without a slip, what is the sum of ";
    let text = format!("{opening}{left} and {right}?");
    let is_correct = number.is_multiple_of(3);
    let reply = format!("It is {}", left + right + usize::from(!is_correct));
    let wave = |layer: usize, pace: f64| 0.5 + 0.49 * (pace * (number + 7 * layer) as f64).sin();
    Question::new(number.to_string(), &text, &reply)
        .mark_question(opening.len()..text.len() - 1)
        .mark_reply("It is ".len()..reply.len())
        .answers([(left + right).to_string()])
        .correct(is_correct)
        .probabilities((0..layers).map(|layer| Some((wave(layer, 1.0), wave(layer, 2.3)))))
}
