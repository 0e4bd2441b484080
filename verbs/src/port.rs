//! An open RDMA port, with the GID, the partition and the MTU that it has found for itself.

use std::ffi::{c_int, c_void};
use std::net::Ipv6Addr;
use std::path::{Path, PathBuf};
use std::ptr::NonNull;
use std::sync::Arc;

use fleetramp_model::outcome::{Fault, FaultKind};
use fleetramp_model::verbs::{VerbsSetting, VerbsSettings};

use crate::abi::{
    Context, Gid, IBV_LINK_LAYER_ETHERNET, IBV_MTU_256, IBV_PORT_ACTIVE, IBV_QPF_GRH_REQUIRED, PortAttributes,
};
use crate::address::{Address, Protocol, choose_pkey};
use crate::library::{Library, created, succeeded};
use crate::{Result, memlock, software_error};

/// Everything that is made on a port keeps it open.
pub struct Port {
    pub(crate) device: OpenDevice,
    pub(crate) number: u8,
    pub(crate) address: Address,
    pub(crate) gid_index: u8,
    pub(crate) pkey_index: u16,
    /// A virtual function may need the global header on every packet.
    pub(crate) needs_global_route: bool,
    pub(crate) settings: VerbsSettings,
    folder: PathBuf,
}

/// A device's context, and the protection domain of all our queues and memory on it.
pub(crate) struct OpenDevice {
    pub library: &'static Library,
    pub context: NonNull<Context>,
    pub domain: NonNull<c_void>,
}

// SAFETY: libibverbs may be called on one context from any number of threads.
unsafe impl Send for OpenDevice {}
// SAFETY: as for `Send`.
unsafe impl Sync for OpenDevice {}

impl Port {
    /// Opens a port such as `mlx5_0:1`. The node's name is only for messages.
    pub fn open(
        library: &'static Library,
        node: &str,
        port: &str,
        settings: &VerbsSettings,
    ) -> Result<Arc<Self>> {
        memlock::adjust(settings.get(VerbsSetting::Memlock));
        let name = format!("{node}/{port}");
        let error = |what: &str| software_error(format!("{name} {what}"));
        let (device_name, number) = (port.split_once(':'))
            .and_then(|(device, number)| Some((device, number.parse().ok()?)))
            .ok_or_else(|| error("is not an RDMA port"))?;
        let (device, folder) = OpenDevice::open(library, device_name)?;
        let attributes = device.active_port(number, &name)?;

        let wanted_index = settings.get(VerbsSetting::GidIndex);
        let gids = device.gids(number, &attributes, &folder);
        let (protocol, gid_index, gid) = (gids.into_iter())
            .filter(|&(_, index, _)| wanted_index.is_none_or(|wanted| wanted == u64::from(index)))
            .min()
            .ok_or_else(|| match wanted_index {
                Some(index) => {
                    error(&format!("has no GID at index {index}; `ibv_devinfo -v` lists its GIDs"))
                }
                None => error("has no GID; give its network interface an IP address"),
            })?;

        let (pkeys, wanted_key) = (device.pkeys(number, &attributes), settings.get(VerbsSetting::Pkey));
        let pkey_index =
            choose_pkey(&pkeys, wanted_key.map(|key| key as u16)).ok_or_else(|| match wanted_key {
                Some(key) => error(&format!("is not in the partition {key:#06x}")),
                None => error("is in no partition"),
            })?;

        let active_bytes = 256 << attributes.active_mtu.saturating_sub(IBV_MTU_256).min(4);
        let mtu_bytes = settings.get(VerbsSetting::Mtu).map_or(active_bytes, |bytes| bytes as u32);
        if mtu_bytes > active_bytes {
            return Err(error(&format!("has an MTU of {active_bytes}, so verbs:mtu cannot be {mtu_bytes}")));
        }
        Ok(Arc::new(Self {
            device,
            number,
            address: Address { name, protocol, gid, lid: attributes.lid, pkey: pkeys[pkey_index], mtu_bytes },
            gid_index,
            pkey_index: pkey_index as u16,
            needs_global_route: u32::from(attributes.flags) & IBV_QPF_GRH_REQUIRED != 0,
            settings: settings.clone(),
            folder,
        }))
    }

    /// Returns what its packets are, such as `RoCE v2 on IPv4`.
    pub fn protocol(&self) -> &'static str {
        self.address.protocol.name()
    }

    pub fn mtu_bytes(&self) -> u32 {
        self.address.mtu_bytes
    }

    /// Returns the device's folder in sysfs.
    pub fn folder(&self) -> &Path {
        &self.folder
    }

    /// Soft-RoCE names the interface that it runs on as its parent.
    pub(crate) fn is_software(&self) -> bool {
        self.folder.join("parent").exists()
    }

    pub(crate) fn check_is_active(&self) -> Result<()> {
        self.device.active_port(self.number, &self.address.name).map(drop)
    }
}

impl OpenDevice {
    fn open(library: &'static Library, name: &str) -> Result<(Self, PathBuf)> {
        let (context, folder) = library.open(name)?;
        // SAFETY: the context has just been opened.
        match created(unsafe { (library.ibv_alloc_pd)(context.as_ptr()) }) {
            Ok(domain) => Ok((Self { library, context, domain }, folder)),
            Err(cause) => {
                // SAFETY: nothing has been made on the context.
                unsafe { (library.ibv_close_device)(context.as_ptr()) };
                Err(software_error(format!("cannot use {name}: {cause}")))
            }
        }
    }

    /// Returns the context's own functions, which the header calls inline.
    pub(crate) fn operations(&self) -> &Context {
        // SAFETY: the context lasts as long as this value, and the library does not change these fields.
        unsafe { self.context.as_ref() }
    }

    /// The port was active when the inventory was taken, so one that is not has failed since.
    fn active_port(&self, number: u8, name: &str) -> Result<PortAttributes> {
        let mut attributes = PortAttributes::default();
        // SAFETY: the context is open, and the structure is as large as the library's.
        let answer = succeeded(unsafe {
            (self.library.ibv_query_port)(self.context.as_ptr(), number, &mut attributes)
        });
        let trouble = match answer {
            Ok(()) if attributes.state == IBV_PORT_ACTIVE => return Ok(attributes),
            Ok(()) => "has gone down; look at its cable and its switch port".into(),
            Err(cause) => format!("does not answer ({cause}); look for its driver in the kernel's log"),
        };
        Err(Fault::new(FaultKind::Disconnected, format!("the port {name} {trouble}")))
    }

    /// Returns the entries of the port's table that are in use, each with its index.
    fn gids(&self, number: u8, attributes: &PortAttributes, folder: &Path) -> Vec<(Protocol, u8, Ipv6Addr)> {
        let mut gids = Vec::new();
        for index in (0..=u8::MAX).take(attributes.gid_tbl_len.max(0) as usize) {
            let mut gid = Gid::default();
            // SAFETY: the context is open, and the library writes one GID to a local.
            let status = unsafe {
                (self.library.ibv_query_gid)(self.context.as_ptr(), number, index.into(), &mut gid)
            };
            let gid = Ipv6Addr::from(gid.0);
            // An unused entry is all zeros, or has only the link-local prefix.
            if status != 0 || gid.is_unspecified() || gid.segments() == [0xfe80, 0, 0, 0, 0, 0, 0, 0] {
                continue;
            }
            let protocol = if u32::from(attributes.link_layer) == IBV_LINK_LAYER_ETHERNET {
                let kind =
                    std::fs::read_to_string(folder.join(format!("ports/{number}/gid_attrs/types/{index}")));
                Protocol::of_roce_gid(gid, &kind.unwrap_or_default())
            } else {
                Protocol::InfiniBand
            };
            gids.push((protocol, index, gid));
        }
        gids
    }

    /// An entry that cannot be read stays zero, which is no partition.
    fn pkeys(&self, number: u8, attributes: &PortAttributes) -> Vec<u16> {
        let read = |index: u16| {
            let mut key = 0;
            // SAFETY: the context is open, and the library writes one key to a local.
            unsafe {
                (self.library.ibv_query_pkey)(self.context.as_ptr(), number, c_int::from(index), &mut key)
            };
            u16::from_be(key)
        };
        (0..attributes.pkey_tbl_len).map(read).collect()
    }
}

impl Drop for OpenDevice {
    fn drop(&mut self) {
        // SAFETY: whatever was made on the device held its port, and so is gone.
        unsafe {
            (self.library.ibv_dealloc_pd)(self.domain.as_ptr());
            (self.library.ibv_close_device)(self.context.as_ptr());
        }
    }
}
