use truthpath_report::{Group, PathwayRow, VerdictRow, answer_accuracy, verdict_split};

use crate::support::{bands, group, lines, middle_of, row, words};

fn assert_near(found: f64, expected: f64) {
    assert!(
        (found - expected).abs() < 1.0,
        "{found} is not at {expected}"
    );
}

#[test]
fn values_and_bands_stand_level_with_their_ticks() {
    let figure = answer_accuracy(&[row("m", "d", 7, 50), row("m", "d", 3, 50)], "").unwrap();
    let height = |label| middle_of(&figure, label).1;
    let drawn = lines(&figure);
    let (q, a) = (&drawn[0], &drawn[1]);
    assert!(q.dashes.is_none() && a.dashes.is_some());
    assert_eq!(q.colour, a.colour);
    assert_near(q.points[0].0, middle_of(&figure, "3").0);
    assert_near(q.points[1].0, middle_of(&figure, "7").0);
    assert_near(q.points[0].1, height("80"));
    assert_near(a.points[0].1, height("20"));

    let band = &bands(&figure)[0];
    assert_near(band[0].1, (height("60") + height("80")) / 2.0);
    assert_near(band[3].1, (height("80") + height("100")) / 2.0);
}

#[test]
fn a_group_of_nine_is_a_gap_and_one_of_ten_is_not() {
    let solid_runs = |middle: usize| {
        let rows: Vec<_> = [50, 50, middle, 50, 50]
            .into_iter()
            .enumerate()
            .map(|(layer, n)| row("m", "d", layer, n))
            .collect();
        let figure = answer_accuracy(&rows, "").unwrap();
        assert!(words(&figure).contains("fewer than 10 questions"));
        let solid = lines(&figure)
            .into_iter()
            .take_while(|line| line.dashes.is_none());
        (
            solid.map(|line| line.points.len()).collect::<Vec<_>>(),
            bands(&figure).len(),
        )
    };
    assert_eq!(solid_runs(9), (vec![2, 2], 3));
    assert_eq!(solid_runs(10), (vec![5], 2));
}

#[test]
fn the_caller_may_set_the_least_size_of_a_group() {
    let drawn = |least| {
        let side = group(5, 0.8).min_size(least);
        let rows = [0, 1].map(|layer| PathwayRow::new("m", "d", layer, side, side));
        let figure = answer_accuracy(&rows, "").unwrap();
        assert!(words(&figure).contains(&format!("fewer than {least} questions")));
        bands(&figure).len()
    };
    assert_eq!([drawn(5), drawn(6)], [2, 0]);
}

#[test]
fn only_a_panel_of_gaps_says_that_it_is_empty() {
    let empty = PathwayRow::new("small", "d", 0, group(3, 0.8), Group::new(0));
    let figure = answer_accuracy(&[empty, row("large", "d", 0, 50)], "").unwrap();
    assert_eq!(words(&figure).matches("no group has 10 or more").count(), 1);
    assert!(words(&answer_accuracy(&[], "").unwrap()).contains("Nothing to draw"));
}

#[test]
fn a_dataset_has_one_colour_and_one_legend_entry_across_models() {
    let curves = [("m1", "first"), ("m1", "second"), ("m2", "second")];
    let rows: Vec<_> = curves
        .iter()
        .flat_map(|(model, dataset)| [0, 1].map(|layer| row(model, dataset, layer, 50)))
        .collect();
    let figure = answer_accuracy(&rows, "Made-up data.").unwrap();
    let drawn = lines(&figure);
    assert_ne!(drawn[0].colour, drawn[2].colour);
    assert_eq!(drawn[2].colour, drawn[4].colour);
    for once in [
        "m1",
        "m2",
        "Q-Anchored (second)",
        "A-Anchored (second)",
        "Made-up data.",
    ] {
        assert_eq!(words(&figure).matches(once).count(), 1, "{once}");
    }
}

#[test]
fn impossible_rows_are_refused_by_name() {
    let twice = answer_accuracy(&[row("m\n", "d", 4, 50), row("m\n", "d", 4, 60)], "");
    let message = twice.unwrap_err().to_string();
    assert!(
        message.contains(r#"model "m\n", dataset "d", layer 4 occurs twice"#),
        "{message}"
    );

    for value in [80.0, f64::NAN] {
        let bad = PathwayRow::new("m", "d", 0, group(50, 0.8), group(50, value));
        let message = answer_accuracy(&[bad], "").unwrap_err().to_string();
        assert!(
            message.contains(&format!("accuracy of {value}; give a value from 0 to 1")),
            "{message}"
        );
    }
}

fn verdict(layer: usize, kappa: Option<f64>) -> VerdictRow {
    VerdictRow::new("m", "d", layer, group(50, 0.6), group(50, 0.4)).kappa(kappa)
}

#[test]
fn kappa_runs_under_the_verdict_curves_and_may_be_negative() {
    let figure = verdict_split(&[verdict(0, Some(-0.5)), verdict(1, Some(1.0))], "").unwrap();
    let drawn = lines(&figure);
    assert_near(drawn[0].points[0].1, middle_of(&figure, "60").1);
    assert_near(drawn[1].points[0].1, middle_of(&figure, "40").1);
    assert_near(drawn[2].points[0].1, middle_of(&figure, "−0.5").1);
    assert_near(drawn[2].points[1].1, middle_of(&figure, "1.0").1);
    assert_eq!(drawn[2].points[1].0, drawn[0].points[1].0);

    let undefined = verdict_split(&[verdict(0, None)], "").unwrap();
    assert!(words(&undefined).contains("κ is undefined at every layer"));
    assert!(verdict_split(&[verdict(0, Some(1.5))], "").is_err());
}
