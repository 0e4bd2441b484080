//! Matrix products on cuBLASLt.
//!
//! No handle, description or layout is ever destroyed, so each stays valid once the library has given it.
#![allow(unsafe_code)]

use std::ffi::{c_char, c_int, c_void};
use std::path::Path;
use std::ptr::{from_mut, from_ref, null_mut};

use cudarc::cublaslt::sys::{
    cublasComputeType_t as Compute, cublasLtHandle_t as Handle, cublasLtMatmulAlgo_t,
    cublasLtMatmulAlgoConfigAttributes_t as AlgorithmAttribute, cublasLtMatmulDesc_t as Description,
    cublasLtMatmulDescAttributes_t as DescriptionAttribute, cublasLtMatmulHeuristicResult_t as Heuristic,
    cublasLtMatmulPreference_t as Preference, cublasLtMatmulPreferenceAttributes_t as PreferenceAttribute,
    cublasLtMatrixLayout_t as Layout, cublasLtReductionScheme_t, cublasStatus_t, cudaDataType_t as Type,
};
use cudarc::driver::sys::CUstream;
use fleetramp_model::outcome::{FaultKind, GemmAlgorithm};
use fleetramp_model::workload::Precision;

use crate::cuda::{Context, Span, Stream};
use crate::error::{Error, Result};
use crate::ffi::{call, function_table, text};

/// This is CUBLAS_OP_T, which cuBLASLt's bindings lack.
const TRANSPOSED: i32 = 1;

function_table! {
    Api {
        cublasLtGetVersion() -> usize;
        cublasLtGetStatusName(c_int) -> *const c_char;
        cublasLtCreate(*mut Handle) -> c_int;
        cublasLtMatrixLayoutCreate(*mut Layout, Type, u64, u64, i64) -> c_int;
        cublasLtMatmulDescCreate(*mut Description, Compute, Type) -> c_int;
        cublasLtMatmulDescSetAttribute(Description, DescriptionAttribute, *const c_void, usize) -> c_int;
        cublasLtMatmulPreferenceCreate(*mut Preference) -> c_int;
        cublasLtMatmulPreferenceSetAttribute(Preference, PreferenceAttribute, *const c_void, usize) -> c_int;
        cublasLtMatmulAlgoGetHeuristic(
            Handle, Description, Layout, Layout, Layout, Layout, Preference, c_int, *mut Heuristic, *mut c_int
        ) -> c_int;
        cublasLtMatmulAlgoConfigGetAttribute(
            *const cublasLtMatmulAlgo_t, AlgorithmAttribute, *mut c_void, usize, *mut usize
        ) -> c_int;
        cublasLtMatmul(
            Handle, Description, *const c_void, *const c_void, Layout, *const c_void, Layout, *const c_void,
            *const c_void, Layout, *mut c_void, Layout, *const cublasLtMatmulAlgo_t, *mut c_void, usize,
            CUstream
        ) -> c_int;
    }
}

impl Api {
    fn check(&self, function: &str, status: c_int) -> Result<()> {
        if status == 0 {
            return Ok(());
        }
        // SAFETY: the library takes any status, and returns a static string.
        let name = unsafe { text((self.cublasLtGetStatusName)(status)) };
        let is_fault = status == cublasStatus_t::CUBLAS_STATUS_EXECUTION_FAILED as c_int;
        Err(Error {
            kind: if is_fault { FaultKind::Crashed } else { FaultKind::Error },
            message: format!("{function} gave {name} ({status})"),
        })
    }

    /// Describes a matrix that is stored by columns, with no gap between them.
    fn matrix(&self, element: Type, rows: usize, columns: usize) -> Result<Matrix> {
        let element_bytes = match element {
            Type::CUDA_R_8F_E4M3 | Type::CUDA_R_8I => 1,
            Type::CUDA_R_16F | Type::CUDA_R_16BF => 2,
            Type::CUDA_R_32F | Type::CUDA_R_32I => 4,
            Type::CUDA_R_64F => 8,
            other => return Err(Error::of_software(format!("the size of {other:?} is not known"))),
        };
        let bytes = rows.saturating_mul(columns).saturating_mul(element_bytes);
        let (mut layout, stride) = (null_mut(), rows as i64);
        // SAFETY: the library writes one handle to a local.
        unsafe {
            call!(self, cublasLtMatrixLayoutCreate(&mut layout, element, rows as u64, columns as u64, stride))
        }?;
        Ok(Matrix { layout, bytes })
    }
}

#[derive(Clone, Copy)]
pub struct Blas(&'static Api);

#[derive(Clone, Copy)]
pub struct Algorithm(cublasLtMatmulAlgo_t);

#[derive(Clone, Copy)]
struct Matrix {
    layout: Layout,
    /// The library reads or writes this many bytes of a matrix with this layout.
    bytes: usize,
}

/// C = AᵀB, where A and B are `depth` × `side` and all three are stored by columns. That is the one
/// layout that fp8 and int8 allow.
pub struct Product {
    api: &'static Api,
    handle: Handle,
    description: Description,
    operand: Matrix,
    output: Matrix,
    /// This is the number 1 in the scale type, padded with zeros.
    one: u64,
}

impl Blas {
    pub fn load(path: &Path) -> Result<Self> {
        // SAFETY: the table has the signatures of cublasLt.h. The tests call each function on a
        // stand-in that is compiled against that header.
        unsafe { Api::load(path) }.map(Self)
    }

    pub fn version(self) -> [usize; 3] {
        // SAFETY: the call takes no argument, and needs no GPU.
        let version = unsafe { (self.0.cublasLtGetVersion)() };
        [version / 10_000, version / 100 % 100, version % 100]
    }

    /// fp8 is E4M3 and gives bf16. Its fast accumulation stays off, since that is too coarse to check.
    pub fn product(
        self,
        _current: Context,
        precision: Precision,
        side: usize,
        depth: usize,
    ) -> Result<Product> {
        let (operand, output, compute) = match precision {
            Precision::Fp64 => (Type::CUDA_R_64F, Type::CUDA_R_64F, Compute::CUBLAS_COMPUTE_64F),
            Precision::Fp32 => (Type::CUDA_R_32F, Type::CUDA_R_32F, Compute::CUBLAS_COMPUTE_32F),
            Precision::Tf32 => (Type::CUDA_R_32F, Type::CUDA_R_32F, Compute::CUBLAS_COMPUTE_32F_FAST_TF32),
            Precision::Fp16 => (Type::CUDA_R_16F, Type::CUDA_R_16F, Compute::CUBLAS_COMPUTE_32F),
            Precision::Bf16 => (Type::CUDA_R_16BF, Type::CUDA_R_16BF, Compute::CUBLAS_COMPUTE_32F),
            Precision::Fp8 => (Type::CUDA_R_8F_E4M3, Type::CUDA_R_16BF, Compute::CUBLAS_COMPUTE_32F),
            Precision::Int8 => (Type::CUDA_R_8I, Type::CUDA_R_32I, Compute::CUBLAS_COMPUTE_32I),
        };
        let (scale, one) = match precision {
            Precision::Fp64 => (Type::CUDA_R_64F, 1f64.to_bits()),
            Precision::Int8 => (Type::CUDA_R_32I, 1),
            _ => (Type::CUDA_R_32F, 1f32.to_bits().into()),
        };
        let (api, mut handle, mut description) = (self.0, null_mut(), null_mut());
        // SAFETY: the library writes one handle to a local.
        unsafe { call!(api, cublasLtCreate(&mut handle)) }?;
        // SAFETY: the library writes one handle to a local.
        unsafe { call!(api, cublasLtMatmulDescCreate(&mut description, compute, scale)) }?;
        let attribute = DescriptionAttribute::CUBLASLT_MATMUL_DESC_TRANSA;
        let (value, bytes) = (from_ref(&TRANSPOSED).cast(), size_of_val(&TRANSPOSED));
        // SAFETY: the description was just made, and the library copies `bytes` from a value of that size.
        unsafe { call!(api, cublasLtMatmulDescSetAttribute(description, attribute, value, bytes)) }?;
        let (operand, output) = (api.matrix(operand, depth, side)?, api.matrix(output, side, side)?);
        Ok(Product { api, handle, description, operand, output, one })
    }
}

impl Product {
    /// Returns up to `most` algorithms, with the one that the library expects to be fastest first.
    pub fn algorithms(&self, most: usize, workspace_bytes: usize) -> Result<Vec<Algorithm>> {
        let preference = self.preference(workspace_bytes)?;
        let blank = Heuristic {
            algo: cublasLtMatmulAlgo_t { data: [0; 8] },
            workspaceSize: 0,
            state: cublasStatus_t::CUBLAS_STATUS_NOT_INITIALIZED,
            wavesCount: 0.0,
            reserved: [0; 4],
        };
        let (mut found, mut count) = (vec![blank; most], 0);
        let (operand, output) = (self.operand.layout, self.output.layout);
        // SAFETY: every handle is the library's own. It writes at most `most` results to a vector of
        // that length, and their count to a local.
        unsafe {
            call!(
                self.api,
                cublasLtMatmulAlgoGetHeuristic(
                    self.handle,
                    self.description,
                    operand,
                    operand,
                    output,
                    output,
                    preference,
                    most as c_int,
                    found.as_mut_ptr(),
                    &mut count
                )
            )
        }?;
        found.truncate(count as usize);
        found.retain(|result| result.state == cublasStatus_t::CUBLAS_STATUS_SUCCESS);
        Ok(found.into_iter().map(|result| Algorithm(result.algo)).collect())
    }

    /// Names an algorithm by the library's own numbers. Each has 32 bits, and none is negative.
    pub fn describe(&self, algorithm: &Algorithm) -> Result<GemmAlgorithm> {
        let read = |attribute| -> Result<u32> {
            let (mut value, mut written) = (0u32, 0);
            let (to, bytes) = (from_mut(&mut value).cast(), size_of::<u32>());
            // SAFETY: the library reads the algorithm, and writes at most `bytes` to a local of that size and
            // their count to another.
            unsafe {
                call!(
                    self.api,
                    cublasLtMatmulAlgoConfigGetAttribute(&algorithm.0, attribute, to, bytes, &mut written)
                )
            }?;
            Ok(value)
        };
        Ok(GemmAlgorithm {
            id: read(AlgorithmAttribute::CUBLASLT_ALGO_CONFIG_ID)?,
            tile: read(AlgorithmAttribute::CUBLASLT_ALGO_CONFIG_TILE_ID)?,
            stages: read(AlgorithmAttribute::CUBLASLT_ALGO_CONFIG_STAGES_ID)?,
            splits: read(AlgorithmAttribute::CUBLASLT_ALGO_CONFIG_SPLITK_NUM)?,
            custom_option: read(AlgorithmAttribute::CUBLASLT_ALGO_CONFIG_CUSTOM_OPTION)?,
        })
    }

    /// Tells the library which algorithms it may propose.
    fn preference(&self, workspace_bytes: usize) -> Result<Preference> {
        let mut preference = null_mut();
        // SAFETY: the library writes one handle to a local.
        unsafe { call!(self.api, cublasLtMatmulPreferenceCreate(&mut preference)) }?;
        let set = |attribute, value: &[u8]| {
            let (value, bytes) = (value.as_ptr().cast(), value.len());
            // SAFETY: the preference was just made, and the library copies `bytes` from a slice of that size.
            unsafe {
                call!(self.api, cublasLtMatmulPreferenceSetAttribute(preference, attribute, value, bytes))
            }
        };
        let workspace_bytes = workspace_bytes as u64;
        set(PreferenceAttribute::CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES, &workspace_bytes.to_ne_bytes())?;
        // The other ways to split a sum round its parts to the output's type.
        let reduction = cublasLtReductionScheme_t::CUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE as u32;
        set(PreferenceAttribute::CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK, &reduction.to_ne_bytes())?;
        Ok(preference)
    }

    /// Queues the product. With one algorithm on one stream, the same operands give the same bits.
    /// A span that is too short for its matrix is an error.
    pub fn queue(
        &self,
        stream: Stream,
        algorithm: &Algorithm,
        [a, b, c, workspace]: [Span; 4],
    ) -> Result<()> {
        let Self { api, handle, description, operand, output, one } = *self;
        let (a, b) = (a.hold_first(operand.bytes)?, b.hold_first(operand.bytes)?);
        let (c, workspace) = (c.hold_first(output.bytes)?, workspace.hold()?);
        let (alpha, beta) = (from_ref(&one).cast(), from_ref(&0u64).cast());
        // SAFETY: every handle is the library's own. Each span is held, and is as long as its layout
        // says. The scalars are as wide as any scale type, and the library reads them before it returns.
        unsafe {
            call!(
                api,
                cublasLtMatmul(
                    handle,
                    description,
                    alpha,
                    a.pointer(),
                    operand.layout,
                    b.pointer(),
                    operand.layout,
                    beta,
                    c.pointer(),
                    output.layout,
                    c.pointer(),
                    output.layout,
                    &algorithm.0,
                    workspace.pointer(),
                    workspace.bytes(),
                    stream.handle
                )
            )
        }
    }
}
