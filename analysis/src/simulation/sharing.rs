//! Flows that cross one link share its capacity, by max-min fairness.

use std::collections::BTreeMap;

use super::fault::Part;

/// The traffic of one trial. Its rates are shares of one port's nominal rate.
#[derive(Debug, Default)]
pub(super) struct Flow {
    /// The flow would reach this rate if it were alone.
    pub demand: f64,
    /// These are the ports and the uplinks that it crosses, each with its capacity.
    pub links: Vec<(Part, f64)>,
}

#[derive(Debug)]
struct Link {
    spare: f64,
    /// These flows cross the link, and have no rate yet.
    waiting: Vec<usize>,
}

impl Link {
    fn fair_share(&self) -> f64 {
        self.spare / self.waiting.len() as f64
    }
}

/// Returns the rate of each flow. In each step, a flow's limit is the least of its demand and of its links'
/// fair shares. The limit is final if it is the demand, or if it is the share of a link on which no other flow
/// has a lower limit.
pub(super) fn rates(flows: &[Flow]) -> Vec<f64> {
    let mut links: BTreeMap<Part, Link> = BTreeMap::new();
    for (number, flow) in flows.iter().enumerate() {
        for &(part, capacity) in &flow.links {
            links.entry(part).or_insert(Link { spare: capacity, waiting: Vec::new() }).waiting.push(number);
        }
    }
    links.retain(|_, link| link.waiting.len() > 1);

    let mut rates: Vec<f64> = flows.iter().map(|flow| flow.demand).collect();
    while !links.is_empty() {
        let mut limits = rates.clone();
        for link in links.values() {
            for &flow in &link.waiting {
                limits[flow] = limits[flow].min(link.fair_share());
            }
        }
        let mut is_final: Vec<bool> = limits.iter().zip(&rates).map(|(limit, rate)| limit == rate).collect();
        for link in links.values() {
            if link.waiting.iter().all(|&flow| limits[flow] == link.fair_share()) {
                for &flow in &link.waiting {
                    (is_final[flow], rates[flow]) = (true, limits[flow]);
                }
            }
        }
        for link in links.values_mut() {
            link.spare -=
                link.waiting.iter().filter(|&&flow| is_final[flow]).map(|&flow| rates[flow]).sum::<f64>();
            link.waiting.retain(|&flow| !is_final[flow]);
        }
        links.retain(|_, link| !link.waiting.is_empty());
    }
    rates
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_one_flow_cannot_use_of_a_link_goes_to_the_others() {
        let (narrow, wide) = ((Part::Uplink(0), 0.5), (Part::Uplink(1), 1.5));
        let flow = |demand, links: &[(Part, f64)]| Flow { demand, links: links.to_vec() };
        let flows = [
            flow(1.0, &[narrow]),
            flow(1.0, &[narrow, wide]),
            flow(0.5, &[wide]),
            flow(1.0, &[wide]),
            flow(0.9, &[]),
        ];
        assert_eq!(rates(&flows), [0.25, 0.25, 0.5, 0.75, 0.9]);
    }
}
