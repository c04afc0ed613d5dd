//! Parallel work changes no result.

use std::collections::HashSet;

use rayon::ThreadPoolBuilder;
use truthpath_probe::{CrossFit, for_each_layer};

use crate::data::{Data, with_strengths};

fn on_threads<T: Send>(threads: usize, f: impl FnOnce() -> T + Send) -> T {
    ThreadPoolBuilder::new()
        .num_threads(threads)
        .build()
        .unwrap()
        .install(f)
}

#[test]
fn the_number_of_threads_changes_no_bit() {
    // The last layer is large enough for a single fit to use several threads.
    let mut large = Data::noise(1024, 64, 2).planted(8, 0.5);
    large.values = large
        .values
        .chunks(64)
        .flat_map(|row| row.repeat(64))
        .collect();
    large.columns = 64 * 64;
    let layers = [
        Data::noise(200, 50, 0),
        Data::noise(200, 50, 1).planted(8, 0.5),
        large,
    ];
    let params = with_strengths(&[1e-4, 1e-3]);
    let fit = |layer: usize| {
        let data = &layers[layer];
        CrossFit::new(data.x(), &data.labels, &data.folds(5), &params)
    };
    let results =
        [1, 2, 5].map(|threads| on_threads(threads, || for_each_layer(3, 0, fit).unwrap()));
    assert!(results[0] == results[1] && results[0] == results[2]);
}

#[test]
fn layers_come_back_in_order_or_with_the_first_error() {
    on_threads(4, || {
        assert_eq!(for_each_layer(200, 8, Ok::<_, ()>), Ok((0..200).collect()));
        assert_eq!(for_each_layer(0, 8, Ok::<_, ()>), Ok(vec![]));
        let fail_late = |layer| if layer < 70 { Ok(()) } else { Err(layer) };
        assert_eq!(for_each_layer(200, 8, fail_late), Err(70));
    });
}

#[test]
fn huge_layers_run_one_at_a_time() {
    let thread_of = |_| {
        // Gives idle threads the chance to take a layer, were they allowed to.
        std::thread::sleep(std::time::Duration::from_millis(1));
        Ok::<_, ()>(std::thread::current().id())
    };
    let threads = on_threads(4, || for_each_layer(30, usize::MAX, thread_of)).unwrap();
    assert_eq!(HashSet::<_>::from_iter(threads).len(), 1);
}
