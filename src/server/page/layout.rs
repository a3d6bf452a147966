//! Where a graph's steps and edges go: in ranks from left to right, with no edge behind a step.

pub const STEP_WIDTH: i32 = 210;
pub const STEP_HEIGHT: i32 = 76;
const RANK_GAP: i32 = 56;
const GAP: i32 = 14;
/// More would not be read.
const MOST_SLOTS: usize = 2000;

pub type Point = (i32, i32);

pub struct Layout {
    pub size: Point,
    /// The top left of each.
    pub steps: Vec<Point>,
    /// Each is the middles of the left sides of its slots, from one step to another.
    pub edges: Vec<Vec<Point>>,
}

/// A step, or the place where an edge passes through a rank.
struct Slot {
    rank: usize,
    height: i32,
    after: Vec<usize>,
    corner: Point,
}

/// Each step is given as the earlier ones that it depends on. Nothing for a graph too large to draw.
pub fn of(steps: &[Vec<usize>]) -> Option<Layout> {
    let mut slots: Vec<Slot> = Vec::new();
    for after in steps {
        let rank = after.iter().map(|it| slots[*it].rank + 1).max().unwrap_or(0);
        slots.push(Slot { rank, height: STEP_HEIGHT, after: Vec::new(), corner: (0, 0) });
    }
    let mut paths = Vec::new();
    for (to, from) in
        steps.iter().enumerate().flat_map(|(to, after)| after.iter().map(move |from| (to, *from)))
    {
        let mut path = vec![from];
        for rank in slots[from].rank + 1..slots[to].rank {
            slots.push(Slot {
                rank,
                height: 0,
                after: Vec::from_iter(path.last().copied()),
                corner: (0, 0),
            });
            path.push(slots.len() - 1);
        }
        slots[to].after.extend(path.last());
        path.push(to);
        paths.push(path);
        if slots.len() + paths.len() > MOST_SLOTS {
            return None;
        }
    }
    let size = place(Some(&mut slots).filter(|slots| slots.len() <= MOST_SLOTS)?);
    let left = |slot: &usize| (slots[*slot].corner.0, slots[*slot].middle());
    let edges = paths.iter().map(|path| path.iter().map(left).collect()).collect();
    Some(Layout {
        size,
        steps: slots[..steps.len()].iter().map(|slot| slot.corner).collect(),
        edges,
    })
}

impl Slot {
    fn middle(&self) -> i32 {
        self.corner.1 + self.height / 2
    }
}

/// Each slot goes as near as it can to the mean height of those that lead to it, so that few edges cross.
fn place(slots: &mut [Slot]) -> Point {
    let (mut x, mut bottom) = (0, 0);
    for rank in 0..=slots.iter().map(|slot| slot.rank).max().unwrap_or(0) {
        let wish = |slot: &Slot| {
            let (sum, count) = slot
                .after
                .iter()
                .fold((0, 0), |(sum, count), it| (sum + slots[*it].middle(), count + 1));
            sum / count.max(1)
        };
        let mut wishes: Vec<_> = slots
            .iter()
            .zip(0..)
            .filter(|(it, _)| it.rank == rank)
            .map(|(it, at)| (wish(it), at))
            .collect();
        wishes.sort_unstable();
        let mut free = 0;
        for (middle, at) in wishes {
            let slot: &mut Slot = &mut slots[at];
            slot.corner = (x, free.max(middle - slot.height / 2));
            free = slot.corner.1 + slot.height + GAP;
        }
        (x, bottom) = (x + STEP_WIDTH + RANK_GAP, bottom.max(free - GAP));
    }
    (x - RANK_GAP, bottom)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #[test]
        fn no_step_covers_another_or_an_edge(seeds in prop::collection::vec(any::<u16>(), 1..14)) {
            let after = |(at, seed): (usize, &u16)| (0..at).filter(|bit| seed >> bit & 1 == 1).collect();
            let layout = of(&seeds.iter().enumerate().map(after).collect::<Vec<_>>()).unwrap();
            let covering = |(x, y): Point| layout.steps.iter().filter(|it| it.0 == x && (it.1..=it.1 + STEP_HEIGHT).contains(&y)).count();
            prop_assert!(layout.steps.iter().all(|it| covering(*it) == 1 && it.1 + STEP_HEIGHT <= layout.size.1));
            for edge in &layout.edges {
                prop_assert!(edge.is_sorted_by(|a, b| a.0 < b.0));
                prop_assert!(edge[1..edge.len() - 1].iter().all(|it| covering(*it) == 0));
            }
        }
    }

    #[test]
    fn a_huge_graph_is_not_drawn() {
        assert!(of(&vec![Vec::new(); MOST_SLOTS + 1]).is_none());
    }
}
