//! Plans for cards that this machine need not have.

use super::*;

const H100: u64 = 84_000_000_000;

fn cards(free: &[u64]) -> Vec<Available> {
    let card = |(index, &free)| Available {
        device: Device::Cuda(index),
        free_bytes: Some(free),
        card_bytes: free,
        name: "H100".into(),
        has_bf16: true,
    };
    free.iter().enumerate().map(card).collect()
}

fn place(shape: &str, devices: &str, cards: &[Available]) -> Result<Plan> {
    let options = Options {
        devices: devices.parse().unwrap(),
        ..Options::default()
    };
    Plan::place(&Config::shape(shape).unwrap(), &options, cards)
}

fn on_cards(shape: &str, devices: &str, free: &[u64]) -> Result<Plan> {
    place(shape, devices, &cards(free))
}

fn copies(plan: &Plan) -> Vec<String> {
    let names = |copy: &Plan| {
        assert_eq!(
            (layers(copy), copy.token_budget()),
            (layers(plan), plan.token_budget())
        );
        assert!(copy.shares().iter().all(fits));
        Devices::List(copy.shares().iter().map(|share| share.device).collect()).to_string()
    };
    plan.copies().iter().map(names).collect()
}

fn layers(plan: &Plan) -> Vec<(usize, usize)> {
    plan.shares()
        .iter()
        .map(|share| (share.layers.start, share.layers.end))
        .collect()
}

#[test]
fn a_model_that_fits_one_card_takes_one() {
    let plan = on_cards("llama-3-8b", "cuda", &[H100; 4]).unwrap();
    assert_eq!(layers(&plan), [(0, 32)]);
    assert_eq!(plan.precision(), Precision::Bf16);
    // 8.03 billion weights at two bytes each.
    assert_eq!(plan.footprint.weight_bytes(&(0..32)) / 100_000_000, 160);
    // On a small card, 0.53 billion of them, the embeddings, stay on the host.
    let plan = on_cards("llama-3-8b", "cuda", &[22_000_000_000]).unwrap();
    assert_eq!(plan.footprint.weight_bytes(&(0..32)) / 100_000_000, 150);
}

#[test]
fn seventy_billion_weights_take_two_cards_and_the_head_counts() {
    let plan = on_cards("llama-3-70b", "auto", &[H100; 4]).unwrap();
    assert_eq!(layers(&plan), [(0, 41), (41, 80)]);
    assert!(plan.shares().iter().all(|share| share.bytes < H100));
    assert!(plan.token_budget() >= 2048);
}

#[test]
fn listed_cards_are_all_used_in_proportion_to_their_memory() {
    let plan = on_cards("llama-3-70b", "cuda:0,cuda:1", &[H100 / 2, 2 * H100]).unwrap();
    assert!((12..=17).contains(&plan.shares()[0].layers.end), "{plan:?}");
    assert_eq!(
        on_cards("llama-3-8b", "cuda:0,cuda:1", &[H100; 2])
            .unwrap()
            .shares()
            .len(),
        2
    );
}

#[test]
fn what_cannot_fit_is_refused_with_figures_and_a_remedy() {
    let message = on_cards("llama-3-70b", "cuda", &[H100])
        .unwrap_err()
        .to_string();
    assert!(
        message.contains("on cuda:0 (84.0 GB free)") && message.contains("more cards"),
        "{message}"
    );
}

#[test]
fn less_free_memory_gives_a_smaller_budget() {
    let budget = |free| {
        on_cards("llama-3-8b", "cuda", &[free])
            .unwrap()
            .token_budget()
    };
    assert!(budget(24_000_000_000) < budget(H100));
}

#[test]
fn free_cards_get_copies_of_the_same_split() {
    let plan = on_cards(
        "llama-3-70b",
        "cuda",
        &[H100, H100, H100, H100 - (1 << 28), H100],
    )
    .unwrap();
    assert_eq!(copies(&plan), ["cuda:0,cuda:1", "cuda:2,cuda:3"]);
    let listed = on_cards("llama-3-8b", "cuda:0,cuda:1", &[H100; 2]).unwrap();
    assert_eq!(copies(&listed), ["cuda:0,cuda:1"]);
}

#[test]
fn a_busy_card_and_a_card_of_another_kind_get_no_copy() {
    let mut cards = cards(&[H100, H100 / 3, H100, H100]);
    cards[2].name = "A100".into();
    assert_eq!(
        copies(&place("llama-3-8b", "auto", &cards).unwrap()),
        ["cuda:0", "cuda:3"]
    );
}

#[test]
fn a_card_without_bf16_computes_in_f32_and_refuses_bf16() {
    let mut cards = cards(&[15_000_000_000]);
    cards[0].has_bf16 = false;
    assert_eq!(
        place("llama-3.2-1b", "cuda", &cards).unwrap().precision(),
        Precision::F32
    );
    let options = Options {
        precision: Some(Precision::Bf16),
        ..Options::default()
    };
    let error = Plan::place(&Config::shape("llama-3.2-1b").unwrap(), &options, &cards).unwrap_err();
    assert!(error.to_string().contains("--dtype f32"), "{error}");
}

#[test]
fn int16_is_for_the_cpu_without_gradients_and_takes_the_memory_of_bf16() {
    let cpu = [Available {
        device: Device::Cpu,
        ..cards(&[H100]).remove(0)
    }];
    let plan = |devices: &[Available], precision, prefer_int16, gradients| {
        let options = Options {
            precision,
            prefer_int16,
            gradients,
            token_budget: Some(1024),
            ..Options::default()
        };
        Plan::place(&Config::shape("llama-3.2-1b").unwrap(), &options, devices)
    };
    let (int16, card) = (Some(Precision::Int16), cards(&[H100]));
    let fastest = match IntegerSet::new().beats_f32() {
        true => Precision::Int16,
        false => Precision::F32,
    };
    for (found, expected) in [
        (plan(&cpu, None, false, false), Precision::F32),
        (plan(&cpu, None, true, false), fastest),
        (
            plan(&cpu, Some(Precision::F32), true, false),
            Precision::F32,
        ),
        (plan(&cpu, int16, false, true), Precision::F32),
        (plan(&card, None, true, false), Precision::Bf16),
    ] {
        assert_eq!(found.unwrap().precision(), expected);
    }
    let error = plan(&card, int16, false, false).unwrap_err().to_string();
    assert!(error.contains("--device cpu"), "{error}");

    let bytes = |precision| plan(&cpu, precision, false, false).unwrap().shares()[0].bytes as f64;
    assert!((bytes(int16) / bytes(None) - 1.0).abs() < 0.01);
}

#[test]
fn a_card_without_bf16_is_not_told_to_use_it() {
    let mut cards = cards(&[15_000_000_000]);
    cards[0].has_bf16 = false;
    let error = place("llama-3-8b", "cuda", &cards).unwrap_err().to_string();
    assert!(
        error.contains("more cards") && !error.contains("bf16"),
        "{error}"
    );
}

#[test]
fn a_shared_card_is_planned_by_the_pages_of_its_whole_memory() {
    let mut shared = cards(&[H100]);
    shared[0].free_bytes = Some(8_000_000_000);
    let [shared, small] =
        [shared, cards(&[8_000_000_000])].map(|it| place("llama-3.2-1b", "cuda", &it).unwrap());
    assert_ne!(shared.token_budget(), small.token_budget());
    // Its transfers take a page of a sixty-fourth.
    let [shared, small] = [shared, small].map(|plan| plan.shares()[0].pinned_bytes);
    assert!(small < H100 / 64 && H100 / 64 < shared, "{small} {shared}");

    // Its larger pages leave a larger model less room than a card of that size does.
    let budgets = |free: u64| {
        let mut shared = cards(&[H100]);
        shared[0].free_bytes = Some(free);
        let plans = [shared, cards(&[free])].map(|it| place("llama-3.2-3b", "cuda", &it));
        plans.map(|plan| plan.ok().map(|plan| plan.token_budget()))
    };
    let [shared, small] = budgets(16_000_000_000).map(Option::unwrap);
    assert!(shared < small, "{shared} {small}");
    assert!(matches!(budgets(12_000_000_000), [None, Some(_)]));
}

#[test]
fn a_long_gradient_is_planned_for_or_refused() {
    let plan = |gradient_rows| {
        let options = Options {
            gradients: true,
            gradient_rows,
            token_budget: Some(2048),
            ..Options::default()
        };
        Plan::place(
            &Config::shape("llama-3.2-1b").unwrap(),
            &options,
            &cards(&[H100]),
        )
    };
    let (short, long) = (plan(0).unwrap(), plan(1000).unwrap());
    assert!(long.shares()[0].bytes > short.shares()[0].bytes);
    assert!(short.check_gradient_rows(1000).is_ok() && plan(8000).is_err());
    let refusal = short.check_gradient_rows(8000).unwrap_err().to_string();
    assert!(refusal.contains("over 8000 tokens"), "{refusal}");
}
