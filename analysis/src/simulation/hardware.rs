//! What simulated nodes report of their hardware, and the topology that goes with it.

use fleetramp_model::environment::{Env, GPU_COUNT, hash};
use fleetramp_model::gpu::Card;
use fleetramp_model::inventory::{Device, DeviceKind, Inventory, Port, Rail, RailKind};
use fleetramp_model::name::NodeName;
use fleetramp_model::roster::{Cable, Leaf, Topology};

use super::shape::{Shape, rail_name};

const RAIL_BITS_PER_S: u64 = 400_000_000_000;

/// Lists each node under its leaves. Where each rail has leaves of its own, it also says which port is on
/// which.
pub(super) fn topology(shape: &Shape, names: &[NodeName]) -> Topology {
    let leaf_count = shape.leaves() * shape.planes();
    let mut leaves: Vec<_> =
        (0..leaf_count).map(|leaf| Leaf { name: shape.leaf_name(leaf), ..Leaf::default() }).collect();
    for (node, name) in names.iter().enumerate() {
        for rail in 0..shape.planes() {
            let leaf = &mut leaves[shape.leaf(node, rail)];
            leaf.nodes.push(name.clone());
            if shape.is_rail_optimised {
                let switch_port = leaf.nodes.len() as u32;
                leaf.cables.push(Cable {
                    switch_port,
                    guid: guid(node, rail),
                    host: Some(name.clone()),
                    rail: Some(rail_name(rail)),
                });
            }
        }
    }
    Topology { leaves, file: None }
}

/// Builds the inventory of one node, which is marked as simulated so that no result can pass for a real one.
pub(super) fn inventory(shape: &Shape, node: usize, name: &NodeName) -> Inventory {
    let model = if shape.is_of_the_second_class(node) { "older simulated GPU" } else { "simulated GPU" };
    let device = Device { kind: DeviceKind::Gpu, model: model.into(), cores: Vec::new(), gpu: None };
    let rail = |index| Rail {
        port: Port { guid: Some(guid(node, index)), ..Port::default() },
        name: rail_name(index),
        kind: RailKind::Rdma,
        address: None,
        rate_bits_per_s: Some(RAIL_BITS_PER_S),
    };
    let env = [
        ("gpu.model", model.into()),
        (GPU_COUNT, shape.devices.to_string()),
        ("rails", format!("{} × 400 Gbit/s", shape.rails)),
    ];
    let env: Env = env.map(|(key, value)| (key.into(), value)).into();
    Inventory {
        gpus: vec![Card { model: Some(model.into()), ..Card::default() }; shape.devices],
        boot_id: format!("simulated {name}"),
        memory_bytes: 2 << 40,
        devices: vec![device; shape.devices],
        rails: (0..shape.rails).map(rail).collect(),
        mpi: Some("simulated".into()),
        env_hash: hash(&env),
        env,
        simulated: true,
        ..Inventory::bare(name.clone())
    }
}

/// Makes up a GUID that no other port of the fleet has.
fn guid(node: usize, rail: usize) -> String {
    format!("{:#018x}", (node + 1) << 8 | rail)
}
