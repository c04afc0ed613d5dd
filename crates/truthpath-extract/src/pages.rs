//! What CubeCL's pools take for a set of buffers. Their pages are fractions of a card's whole memory,
//! however little of it is free, and pinned main memory has pools of the same sizes.

/// The most bytes that a kind of buffer has, and how many are alive at once.
pub(crate) type Buffers = (u64, u64);

/// Each pool's page, and the largest buffer that it takes, from the smallest pool on.
fn pools(card_bytes: u64) -> Vec<(u64, u64)> {
    let mut pools = vec![(card_bytes / 4, card_bytes / 4)];
    while pools[0].0 >= 32 << 20 {
        let page = pools[0].0 / 4;
        pools.insert(0, (page, page >> pools.len()));
    }
    pools
}

/// A pass may have any number of rows, so each buffer also comes in every smaller size. No page is
/// ever given back.
pub(crate) fn pooled(card_bytes: u64, buffers: &[Buffers]) -> u64 {
    let (mut bytes, mut least) = (0, 0);
    for (page, most) in pools(card_bytes) {
        let own = buffers.iter().filter(|(size, _)| *size > least);
        let own = own.map(|&(size, count)| (size.min(most), count));
        let sum: u64 = own.clone().map(|(size, count)| size * count).sum();
        let largest = own.map(|(size, _)| size).max().unwrap_or(0);
        let shared = sum.div_ceil((page - largest).max(largest).max(1));
        // A buffer of nearly a page's size takes a page of this pool for itself.
        let filling = buffers.iter().filter(|(size, _)| 5 * size > 4 * page);
        let filling: u64 = filling.map(|(_, count)| count).sum();
        bytes += page * shared.max(filling);
        least = most;
    }
    bytes
}

#[cfg(test)]
mod tests {
    use super::pooled;

    #[test]
    fn a_buffer_past_a_thirty_second_of_the_card_takes_a_quarter_of_it() {
        const GIB: u64 = 1 << 30;
        // On 16 GiB the pages have 16, 64 and 256 MiB, and 1 and 4 GiB.
        let small_pages = (16 + 64 + 256) << 20;
        assert_eq!(pooled(16 * GIB, &[(1 << 20, 1)]), 16 << 20);
        assert_eq!(pooled(16 * GIB, &[(GIB / 2, 1)]), small_pages + GIB);
        assert_eq!(pooled(16 * GIB, &[(GIB / 2 + 1, 1)]), small_pages + 5 * GIB);
    }
}
