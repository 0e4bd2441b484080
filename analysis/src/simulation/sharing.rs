//! Flows that cross one link share its capacity, by max-min fairness.

use std::collections::BTreeMap;

/// The traffic of one trial. Its rates are shares of one port's nominal rate.
#[derive(Debug)]
pub(super) struct Flow<L> {
    /// The flow would reach this rate if no link held it back.
    pub demand: f64,
    /// These are the links that it crosses. Each carries this many times the flow's rate.
    pub loads: Vec<(L, f64)>,
}

#[derive(Debug)]
struct SharedLink {
    spare: f64,
    /// These flows cross the link with these loads, and have no rate yet.
    waiting: Vec<(usize, f64)>,
}

impl SharedLink {
    fn fair_share(&self) -> f64 {
        self.spare / self.waiting.iter().map(|&(_, load)| load).sum::<f64>()
    }

    /// Returns what those of its flows that count take of it at these rates.
    fn taken(&self, rates: &[f64], counts: impl Fn(usize) -> bool) -> f64 {
        self.waiting.iter().filter(|&&(flow, _)| counts(flow)).map(|&(flow, load)| load * rates[flow]).sum()
    }
}

/// Returns the rate of each flow. In each step, a flow's limit is the least of its demand and of its links'
/// fair shares. The limit is final if it is the demand, or if it is the share of a link on which no other flow
/// has a lower limit.
pub(super) fn rates<L: Ord + Copy>(flows: &[Flow<L>], capacity: impl Fn(L) -> f64) -> Vec<f64> {
    let mut links: BTreeMap<L, SharedLink> = BTreeMap::new();
    for (number, flow) in flows.iter().enumerate() {
        for &(link, load) in &flow.loads {
            let shared = links
                .entry(link)
                .or_insert_with(|| SharedLink { spare: capacity(link), waiting: Vec::new() });
            shared.waiting.push((number, load));
        }
    }
    let mut rates: Vec<f64> = flows.iter().map(|flow| flow.demand).collect();
    links.retain(|_, link| link.taken(&rates, |_| true) > link.spare);

    while !links.is_empty() {
        let mut limits = rates.clone();
        for link in links.values() {
            let share = link.fair_share();
            for &(flow, _) in &link.waiting {
                limits[flow] = limits[flow].min(share);
            }
        }
        let mut is_final: Vec<bool> = limits.iter().zip(&rates).map(|(limit, rate)| limit == rate).collect();
        for link in links.values() {
            let share = link.fair_share();
            if link.waiting.iter().all(|&(flow, _)| limits[flow] == share) {
                for &(flow, _) in &link.waiting {
                    (is_final[flow], rates[flow]) = (true, share);
                }
            }
        }
        for link in links.values_mut() {
            link.spare -= link.taken(&rates, |flow| is_final[flow]);
            link.waiting.retain(|&(flow, _)| !is_final[flow]);
        }
        links.retain(|_, link| !link.waiting.is_empty());
    }
    rates
}

#[cfg(test)]
mod tests {
    use super::*;

    const NARROW: usize = 0;
    const WIDE: usize = 1;

    fn rates_of(flows: &[(f64, &[(usize, f64)])]) -> Vec<f64> {
        let flows: Vec<_> =
            flows.iter().map(|&(demand, loads)| Flow { demand, loads: loads.to_vec() }).collect();
        rates(&flows, |link| [0.5, 1.5][link])
    }

    #[test]
    fn what_one_flow_cannot_use_of_a_link_goes_to_the_others() {
        let (narrow, wide) = ((NARROW, 1.0), (WIDE, 1.0));
        let rates =
            rates_of(&[(1.0, &[narrow]), (1.0, &[narrow, wide]), (0.5, &[wide]), (1.0, &[wide]), (0.9, &[])]);
        assert_eq!(rates, [0.25, 0.25, 0.5, 0.75, 0.9]);
    }

    #[test]
    fn a_link_holds_back_a_lone_flow_that_loads_it_several_times() {
        assert_eq!(rates_of(&[(1.0, &[(WIDE, 3.0)]), (1.0, &[(NARROW, 1.0)])]), [0.5, 0.5]);
    }
}
