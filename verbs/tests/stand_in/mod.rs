//! Ranks that are threads, on the stand-in of libibverbs.

use std::process::Command;
use std::sync::OnceLock;

use fleetramp_model::verbs::{VerbsSetting, VerbsSettings};
use fleetramp_verbs::{Buffers, Library, Mesh, Place, Port, Unconnected};

fn library() -> &'static Library {
    static LIBRARY: OnceLock<&Library> = OnceLock::new();
    LIBRARY.get_or_init(|| {
        let folder = tempfile::tempdir().unwrap();
        let (source, built) = (
            concat!(env!("CARGO_MANIFEST_DIR"), "/../tests/faults/ibverbs.c"),
            folder.path().join("ibverbs.so"),
        );
        assert!(
            Command::new("cc")
                .args(["-O2", "-shared", "-fPIC", source, "-ldl", "-o"])
                .arg(&built)
                .status()
                .unwrap()
                .success()
        );
        Library::load_from(&built).unwrap()
    })
}

/// Connects the ranks, each with buffers of this many words. `place` is that of the first.
pub(crate) fn connect(place: Place, words: usize, settings: &[(VerbsSetting, &str)]) -> Vec<Mesh> {
    let mut chosen = VerbsSettings::default();
    for &(setting, value) in settings {
        chosen.set(setting, value).unwrap();
    }
    let open = |rank| {
        let port = Port::open(library(), &format!("n{rank}"), &format!("ib{}:1", rank % 8), &chosen).unwrap();
        Unconnected::new(
            &port,
            Place { rank, ..place },
            Buffers::on_host(&port, words, words, words).unwrap(),
        )
        .unwrap()
    };
    let ranks: Vec<_> = (0..place.ranks).map(open).collect();
    let offers: Vec<_> = ranks.iter().map(Unconnected::offer).collect();
    ranks.into_iter().map(|rank| rank.connect(|peer| Some(&offers[peer])).unwrap()).collect()
}

pub(crate) fn on_every_rank<T: Send>(
    meshes: &mut [Mesh],
    work: impl Fn(usize, &mut Mesh) -> T + Sync,
) -> Vec<T> {
    std::thread::scope(|scope| {
        let work = &work;
        let threads: Vec<_> =
            meshes.iter_mut().enumerate().map(|(rank, mesh)| scope.spawn(move || work(rank, mesh))).collect();
        threads.into_iter().map(|thread| thread.join().unwrap()).collect()
    })
}
