use truthpath_extract::{
    Engine, Error, Intervention, Knockout, Options, Outcome, Plan, Reader, Reading, Readout,
    Request, Site, Step,
};
use truthpath_model::Config;

use crate::tiny;

#[test]
fn bad_requests_are_named_and_leave_the_engine_usable() {
    let (mut engine, width) = tiny("llama", |_| {});
    let fine = || Request::given(vec![1, 2, 3], vec![4]);
    let knockout = |key| Intervention::knockout(vec![key], Knockout::Zero);
    let readout = Readout::new(Site::MlpOut, 0, 0, vec![0.0; width]);
    let cases = [
        (
            Request::generate(vec![], 4),
            Reading::default(),
            "prompt is empty",
        ),
        (
            Request::generate(vec![900_000], 4),
            Reading::default(),
            "token 900000",
        ),
        (
            Request::generate(vec![1], usize::MAX),
            Reading::default(),
            "2048 positions",
        ),
        (fine(), Reading::new(vec![1], vec![]), "from 2 to 3"),
        (fine(), Reading::new(vec![4], vec![]), "position 4"),
        (
            fine(),
            Reading::new(vec![3], vec![knockout(usize::MAX)]),
            "past the end",
        ),
        (
            fine(),
            Reading::new(vec![3], vec![knockout(0).differentiate(readout)]),
            "Options::gradients",
        ),
    ];
    for (request, reading, expected) in cases {
        let error = engine
            .run(&[fine(), request], &mut vec![Reading::default(), reading])
            .unwrap_err();
        let message = error.to_string();
        assert!(
            message.starts_with("request 1: ") && message.contains(expected),
            "{message}"
        );
    }
    assert_eq!(
        engine.run(&[fine()], &mut Vec::new()).unwrap()[0].reply,
        [4]
    );
    assert!(engine.run(&[], &mut Vec::new()).unwrap().is_empty());
}

#[test]
fn a_card_that_is_not_there_is_a_one_line_error() {
    let mut options = Options::default();
    options.devices = "cuda:999".parse().unwrap();
    let error = Plan::new(&Config::shape("llama-3.2-1b").unwrap(), &options).unwrap_err();
    assert!(matches!(error, Error::Unavailable(_)));
    assert_eq!(error.to_string().lines().count(), 1);
}

#[test]
#[should_panic(expected = "the reader's own fault")]
fn a_readers_panic_is_not_blamed_on_the_device() {
    struct Faulty;
    impl Reader for Faulty {
        fn step(&mut self, _: usize, _: &[u32]) -> Step {
            panic!("the reader's own fault")
        }

        fn reading(&mut self, _: usize, _: &[u32]) -> Reading {
            Reading::default()
        }
    }
    let (mut engine, _) = tiny("llama", |_| {});
    let _ = engine.run(&[Request::generate(vec![1], 2)], &mut Faulty);
}

// Callers move engines between threads, and box errors.
const _: () = {
    const fn movable<T: Send + 'static>() {}
    const fn shareable<T: Send + Sync + 'static>() {}
    movable::<Engine>();
    shareable::<(Error, Plan, Request, Reading, Outcome)>();
};
