//! The structures and numbers of `infiniband/verbs.h` that we use. A test holds them against that header.
//!
//! A structure that only the library allocates ends after the last field that we read.

use std::ffi::{c_char, c_int, c_uint, c_void};

macro_rules! constants {
    ($($name:ident = $value:expr;)+) => {
        $(pub(crate) const $name: c_uint = $value;)+
        #[cfg(test)]
        const CONSTANTS: &[(&str, c_uint)] = &[$((stringify!($name), $name)),+];
    };
}

constants! {
    IBV_TRANSPORT_IB = 0;
    IBV_PORT_ACTIVE = 4;
    IBV_LINK_LAYER_ETHERNET = 2;
    IBV_QPF_GRH_REQUIRED = 1;
    IBV_MTU_256 = 1;
    IBV_QPT_RC = 2;
    IBV_QPS_INIT = 1;
    IBV_QPS_RTR = 2;
    IBV_QPS_RTS = 3;
    IBV_ACCESS_LOCAL_WRITE = 1;
    IBV_ACCESS_REMOTE_WRITE = 1 << 1;
    IBV_ACCESS_RELAXED_ORDERING = 1 << 20;
    IBV_QP_STATE = 1;
    IBV_QP_ACCESS_FLAGS = 1 << 3;
    IBV_QP_PKEY_INDEX = 1 << 4;
    IBV_QP_PORT = 1 << 5;
    IBV_QP_AV = 1 << 7;
    IBV_QP_PATH_MTU = 1 << 8;
    IBV_QP_TIMEOUT = 1 << 9;
    IBV_QP_RETRY_CNT = 1 << 10;
    IBV_QP_RNR_RETRY = 1 << 11;
    IBV_QP_RQ_PSN = 1 << 12;
    IBV_QP_MAX_QP_RD_ATOMIC = 1 << 13;
    IBV_QP_MIN_RNR_TIMER = 1 << 15;
    IBV_QP_SQ_PSN = 1 << 16;
    IBV_QP_MAX_DEST_RD_ATOMIC = 1 << 17;
    IBV_QP_DEST_QPN = 1 << 20;
    IBV_WR_RDMA_WRITE = 0;
    IBV_WR_RDMA_WRITE_WITH_IMM = 1;
    IBV_SEND_SIGNALED = 1 << 1;
    IBV_SEND_INLINE = 1 << 3;
    IBV_WC_SUCCESS = 0;
    IBV_WC_LOC_PROT_ERR = 4;
    IBV_WC_WR_FLUSH_ERR = 5;
    IBV_WC_BAD_RESP_ERR = 7;
    IBV_WC_LOC_ACCESS_ERR = 8;
    IBV_WC_REM_INV_REQ_ERR = 9;
    IBV_WC_REM_ACCESS_ERR = 10;
    IBV_WC_REM_OP_ERR = 11;
    IBV_WC_RETRY_EXC_ERR = 12;
    IBV_WC_RNR_RETRY_EXC_ERR = 13;
    IBV_WC_FATAL_ERR = 19;
}

/// Declares structures whose fields have the names that C gives them. A field that starts with `_` stands for
/// others that we do not use, and `as` gives the path of one that lies in a union. `whole` marks a structure
/// that we allocate, whose size therefore matters.
macro_rules! structures {
    ($($kind:ident $name:ident = $c_name:ident { $($field:ident $(as $path:literal)?: $type:ty,)+ })+) => {
        $(
            #[repr(C)]
            #[derive(Clone, Copy)]
            pub(crate) struct $name { $(pub(crate) $field: $type,)+ }
        )+
        #[cfg(test)]
        fn assertions_in_c() -> String {
            let mut c = String::new();
            $(
                let structure = concat!("struct ", stringify!($c_name));
                if stringify!($kind) == "whole" {
                    c += &format!("HOLDS(sizeof({structure}) <= {});\n", size_of::<$name>());
                }
                if stringify!($kind) == "element" {
                    c += &format!("HOLDS(sizeof({structure}) == {});\n", size_of::<$name>());
                }
                $(
                    let path = [$($path,)? stringify!($field)][0];
                    if !path.starts_with('_') {
                        let (offset, size) = (std::mem::offset_of!($name, $field), size_of::<$type>());
                        c += &format!("HOLDS(offsetof({structure}, {path}) == {offset});\n");
                        c += &format!("HOLDS(sizeof((({structure} *)0)->{path}) == {size});\n");
                    }
                )+
            )+
            c
        }
    };
}

/// A GID is a union in C, and one of its members is two 64-bit numbers.
#[repr(C, align(8))]
#[derive(Clone, Copy, Default)]
pub(crate) struct Gid(pub(crate) [u8; 16]);

structures! {
    start Device = ibv_device {
        _ops: [*const c_void; 2],
        node_type: c_int,
        transport_type: c_uint,
        name: [c_char; 64],
        dev_name: [c_char; 64],
        dev_path: [c_char; 256],
        ibdev_path: [c_char; 256],
    }
    start Context = ibv_context {
        device: *mut Device,
        _before: [*const c_void; 11],
        poll_cq as "ops.poll_cq": unsafe extern "C" fn(*mut c_void, c_int, *mut Completion) -> c_int,
        req_notify_cq as "ops.req_notify_cq": unsafe extern "C" fn(*mut c_void, c_int) -> c_int,
        _between: [*const c_void; 12],
        post_send as "ops.post_send":
            unsafe extern "C" fn(*mut QueuePair, *mut SendRequest, *mut *mut SendRequest) -> c_int,
        post_recv as "ops.post_recv":
            unsafe extern "C" fn(*mut QueuePair, *mut ReceiveRequest, *mut *mut ReceiveRequest) -> c_int,
    }
    whole PortAttributes = ibv_port_attr {
        state: c_uint,
        max_mtu: c_uint,
        active_mtu: c_uint,
        gid_tbl_len: c_int,
        _counters: [u32; 4],
        pkey_tbl_len: u16,
        lid: u16,
        _subnet: [u8; 10],
        link_layer: u8,
        flags: u8,
        _room_for_later_versions: [u32; 8],
    }
    start MemoryRegion = ibv_mr {
        _owners: [*const c_void; 2],
        addr: *mut c_void,
        length: usize,
        handle: u32,
        lkey: u32,
        rkey: u32,
    }
    start CompletionChannel = ibv_comp_channel {
        context: *mut Context,
        fd: c_int,
    }
    start QueuePair = ibv_qp {
        _owners: [*const c_void; 6],
        handle: u32,
        qp_num: u32,
    }
    whole QueuePairInitAttributes = ibv_qp_init_attr {
        qp_context: *mut c_void,
        send_cq: *mut c_void,
        recv_cq: *mut c_void,
        srq: *mut c_void,
        max_send_wr as "cap.max_send_wr": u32,
        max_recv_wr as "cap.max_recv_wr": u32,
        max_send_sge as "cap.max_send_sge": u32,
        max_recv_sge as "cap.max_recv_sge": u32,
        max_inline_data as "cap.max_inline_data": u32,
        qp_type: c_uint,
        sq_sig_all: c_int,
    }
    element Path = ibv_ah_attr {
        dgid as "grh.dgid": Gid,
        flow_label as "grh.flow_label": u32,
        sgid_index as "grh.sgid_index": u8,
        hop_limit as "grh.hop_limit": u8,
        traffic_class as "grh.traffic_class": u8,
        dlid: u16,
        sl: u8,
        src_path_bits: u8,
        static_rate: u8,
        is_global: u8,
        port_num: u8,
    }
    whole QueuePairAttributes = ibv_qp_attr {
        qp_state: c_uint,
        cur_qp_state: c_uint,
        path_mtu: c_uint,
        path_mig_state: c_uint,
        qkey: u32,
        rq_psn: u32,
        sq_psn: u32,
        dest_qp_num: u32,
        qp_access_flags: c_uint,
        _cap: [u32; 5],
        ah_attr: Path,
        alt_ah_attr: Path,
        pkey_index: u16,
        _draining: [u8; 4],
        max_rd_atomic: u8,
        max_dest_rd_atomic: u8,
        min_rnr_timer: u8,
        port_num: u8,
        timeout: u8,
        retry_cnt: u8,
        rnr_retry: u8,
        _rest: [u8; 11],
    }
    element Segment = ibv_sge {
        addr: u64,
        length: u32,
        lkey: u32,
    }
    whole SendRequest = ibv_send_wr {
        wr_id: u64,
        next: *mut SendRequest,
        sg_list: *mut Segment,
        num_sge: c_int,
        opcode: c_uint,
        send_flags: c_uint,
        imm_data: u32,
        remote_addr as "wr.rdma.remote_addr": u64,
        rkey as "wr.rdma.rkey": u32,
        _other_kinds: [u32; 19],
    }
    whole ReceiveRequest = ibv_recv_wr {
        wr_id: u64,
        next: *mut ReceiveRequest,
        sg_list: *mut Segment,
        num_sge: c_int,
    }
    element Completion = ibv_wc {
        wr_id: u64,
        status: c_uint,
        opcode: c_uint,
        vendor_err: u32,
        byte_len: u32,
        imm_data: u32,
        _rest: [u32; 5],
    }
}

/// C code fills these structures with zeros before it sets some of their fields.
macro_rules! zero_by_default {
    ($($name:ident),+) => {$(
        impl Default for $name {
            fn default() -> Self {
                // SAFETY: every field is a number or a raw pointer, for which zero is a valid value.
                unsafe { std::mem::zeroed() }
            }
        }
    )+};
}

zero_by_default!(
    PortAttributes,
    QueuePairInitAttributes,
    Path,
    QueuePairAttributes,
    Segment,
    SendRequest,
    ReceiveRequest,
    Completion
);

#[cfg(test)]
#[allow(clippy::disallowed_methods)]
mod tests {
    use std::process::Command;

    use super::*;

    #[test]
    #[ignore = "needs libibverbs-dev"]
    fn every_structure_number_and_function_is_as_the_real_header_has_it() {
        let mut source = "#include <infiniband/verbs.h>\n#define HOLDS(x) _Static_assert(x, #x)\n".to_owned();
        source += &assertions_in_c();
        for (name, value) in CONSTANTS {
            source += &format!("HOLDS({name} == {value});\n");
        }
        for (function, signature) in crate::library::SIGNATURES {
            source += &format!("HOLDS(__builtin_types_compatible_p(__typeof__({function}), {signature}));\n");
        }
        let folder = tempfile::tempdir().unwrap();
        let compiles = |source: &str| {
            std::fs::write(folder.path().join("abi.c"), source).unwrap();
            let output =
                Command::new("cc").args(["-fsyntax-only", "abi.c"]).current_dir(&folder).output().unwrap();
            if output.status.success() { Ok(()) } else { Err(String::from_utf8(output.stderr).unwrap()) }
        };
        compiles(&source).unwrap_or_else(|errors| panic!("{errors}"));
        assert!(compiles(&source.replace("IBV_QPT_RC == 2", "IBV_QPT_RC == 3")).is_err());
    }
}
