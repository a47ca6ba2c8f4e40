use proptest::prelude::*;
use proptest::sample::select;
use resource_types::Interval;

use super::*;
use crate::queue::testing::{cluster, job, seeded};

const CPUS: u64 = 4;

/// A booking as the slow model has it.
struct Booked {
    key: JobKey,
    node: NodeId,
    hours: std::ops::Range<u32>,
    cpus: u64,
    is_firm: bool,
}

fn hour(hours: u32) -> Time {
    Time::ZERO + Span::from_hours(hours)
}

fn used<'a>(bookings: impl Iterator<Item = &'a Booked>, node: NodeId, hour: u32) -> u64 {
    bookings
        .filter(|booked| booked.node == node && booked.hours.contains(&hour))
        .map(|booked| booked.cpus)
        .sum()
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn searches_and_rooms_agree_with_a_table_of_hours(
        jobs in prop::collection::vec((1..=CPUS, 1..5_u32, select(&[Status::Firm, Status::Firm, Status::Lifted]), any::<u32>()), 0..20),
    ) {
        let (cluster, nodes) = (cluster([CPUS; 2]), [0, 1].map(NodeId::new));
        let (mut lists, mut model) = (WaitLists::default(), Vec::<Booked>::new());
        let mut bookings = Bookings::new(Class::Guaranteed, Backfill::Conservative);
        lists.follow_nodes(&cluster);
        bookings.follow_layout(&cluster, &mut News::default());
        for (id, (cpus, hours, status, mask)) in (1..).zip(jobs) {
            let key = lists.add(job(id, cpus, hours));
            lists.list(key, &cluster);
            bookings.cover(&lists);

            // A search heeds the firm bookings alone.
            let firm = || model.iter().filter(|booked| booked.is_firm);
            let fits = |node, start| (start..start + hours).all(|hour| used(firm(), node, hour) + cpus <= CPUS);
            let start = (0..100).find(|&start| nodes.iter().any(|&node| fits(node, start))).unwrap();
            let standing = bookings.search(&lists[key].request, &nodes, &cluster);
            let node = standing.occupancy().unwrap().sites[0].node();
            prop_assert!(standing.due() == hour(start) && fits(node, start));
            bookings.insert(key, standing, status, &lists);
            model.push(Booked { key, node, hours: start..start + hours, cpus, is_firm: status == Status::Firm });
            bookings.check_invariants(&lists);

            // The rooms heed whichever bookings they are told to, at each time that one of those begins to matter.
            let heeded = || model.iter().enumerate().filter(|(bit, _)| mask >> bit & 1 == 1).map(|(_, booked)| booked);
            let in_window = heeded().filter(|booked| booked.node == node && booked.hours.start < 9 && booked.hours.end > 2);
            let starts: BTreeSet<_> = in_window.map(|booked| booked.hours.start.max(2)).collect();
            let expected = starts.into_iter().map(|start| (hour(start), CPUS.saturating_sub(used(heeded(), node, start))));
            let is_heeded = |key, _: &BookedJob| heeded().any(|booked| booked.key == key);
            let asking = job(0, 1, 1).request;
            let rooms = bookings.rooms_beside(node, &asking, Interval::new(hour(2), hour(9)).unwrap(), false, is_heeded);
            let rooms: Vec<_> = rooms.map(|(time, room)| (time, room.amounts().cpu())).collect();
            prop_assert_eq!(rooms, expected.collect::<Vec<_>>());
        }
        for booked in model {
            prop_assert!(bookings.remove(booked.key).is_some());
        }
        bookings.check_invariants(&lists);
        prop_assert_eq!(bookings.first_start(), None);
    }
}
