//! Matrix products on cuBLASLt.
#![allow(unsafe_code)]

use std::ffi::{c_char, c_int, c_void};
use std::path::Path;
use std::ptr::{from_ref, null_mut};

use cudarc::cublaslt::sys::{
    cublasComputeType_t as Compute, cublasLtHandle_t as Handle, cublasLtMatmulAlgo_t,
    cublasLtMatmulDesc_t as Description, cublasLtMatmulDescAttributes_t as DescriptionAttribute,
    cublasLtMatmulHeuristicResult_t as Heuristic, cublasLtMatmulPreference_t as Preference,
    cublasLtMatmulPreferenceAttributes_t as PreferenceAttribute, cublasLtMatrixLayout_t as Layout,
    cublasLtReductionScheme_t, cublasStatus_t, cudaDataType_t as Type,
};
use cudarc::driver::sys::CUstream;
use fleetramp_model::outcome::FaultKind;
use fleetramp_model::workload::Precision;

use crate::cuda::{Context, Span, Stream};
use crate::error::{Error, Result};
use crate::ffi::{call, raw, table, text};

/// CUBLAS_OP_T, which cuBLASLt's bindings lack.
const TRANSPOSED: i32 = 1;

table! {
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
        cublasLtMatmul(
            Handle, Description, *const c_void, *const c_void, Layout, *const c_void, Layout, *const c_void,
            *const c_void, Layout, *mut c_void, Layout, *const cublasLtMatmulAlgo_t, *mut c_void, usize, CUstream
        ) -> c_int;
    }
}

impl Api {
    fn check(&self, function: &str, status: c_int) -> Result<()> {
        if status == 0 {
            return Ok(());
        }
        let is_fault = status == cublasStatus_t::CUBLAS_STATUS_EXECUTION_FAILED as c_int;
        Err(Error {
            kind: if is_fault { FaultKind::Crashed } else { FaultKind::Error },
            message: format!(
                "{function} gave {} ({status})",
                text(raw!(self, cublasLtGetStatusName(status)))
            ),
        })
    }
}

#[derive(Clone, Copy)]
pub struct Blas(&'static Api);

#[derive(Clone, Copy)]
pub struct Algorithm(cublasLtMatmulAlgo_t);

/// C = AᵀB, where A and B are `depth` × `side` and all three are stored by columns. That is the one
/// layout that fp8 and int8 allow.
pub struct Product {
    api: &'static Api,
    handle: Handle,
    description: Description,
    operand: Layout,
    output: Layout,
    /// In the scale type, padded with zeros.
    one: u64,
}

impl Blas {
    pub fn load(path: &Path) -> Result<Self> {
        Api::load(path).map(Self)
    }

    pub fn version(self) -> [usize; 3] {
        let version = raw!(self.0, cublasLtGetVersion());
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
        call!(api, cublasLtCreate(&mut handle))?;
        call!(api, cublasLtMatmulDescCreate(&mut description, compute, scale))?;
        let attribute = DescriptionAttribute::CUBLASLT_MATMUL_DESC_TRANSA;
        call!(api, cublasLtMatmulDescSetAttribute(description, attribute, from_ref(&TRANSPOSED).cast(), 4))?;
        let layout = |kind, rows: usize| {
            let mut layout = null_mut();
            call!(api, cublasLtMatrixLayoutCreate(&mut layout, kind, rows as u64, side as u64, rows as i64))
                .map(|()| layout)
        };
        Ok(Product {
            api,
            handle,
            description,
            operand: layout(operand, depth)?,
            output: layout(output, side)?,
            one,
        })
    }
}

impl Product {
    /// At most `most`, the library's own favourite first.
    pub fn algorithms(&self, most: usize, workspace_bytes: usize) -> Result<Vec<Algorithm>> {
        let Self { api, handle, description, operand, output, .. } = *self;
        let mut preference = null_mut();
        call!(api, cublasLtMatmulPreferenceCreate(&mut preference))?;
        let prefer = |attribute, value: &[u8]| {
            call!(
                api,
                cublasLtMatmulPreferenceSetAttribute(
                    preference,
                    attribute,
                    value.as_ptr().cast(),
                    value.len()
                )
            )
        };
        prefer(
            PreferenceAttribute::CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES,
            &(workspace_bytes as u64).to_ne_bytes(),
        )?;
        // The other ways to split a sum round its parts to the output's type.
        let reduction = cublasLtReductionScheme_t::CUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE as u32;
        prefer(PreferenceAttribute::CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK, &reduction.to_ne_bytes())?;

        let blank = Heuristic {
            algo: cublasLtMatmulAlgo_t { data: [0; 8] },
            workspaceSize: 0,
            state: cublasStatus_t::CUBLAS_STATUS_NOT_INITIALIZED,
            wavesCount: 0.0,
            reserved: [0; 4],
        };
        let (mut found, mut count) = (vec![blank; most], 0);
        let (wanted, results) = (most as c_int, found.as_mut_ptr());
        call!(
            api,
            cublasLtMatmulAlgoGetHeuristic(
                handle,
                description,
                operand,
                operand,
                output,
                output,
                preference,
                wanted,
                results,
                &mut count
            )
        )?;
        found.truncate(count as usize);
        found.retain(|result| result.state == cublasStatus_t::CUBLAS_STATUS_SUCCESS);
        Ok(found.into_iter().map(|result| Algorithm(result.algo)).collect())
    }

    /// With one algorithm and a workspace for each stream, the same operands give the same bits.
    pub fn queue(
        &self,
        stream: Stream,
        algorithm: &Algorithm,
        [a, b, c, workspace]: [Span; 4],
    ) -> Result<()> {
        let Self { api, handle, description, operand, output, one } = *self;
        let (alpha, beta) = (from_ref(&one).cast(), from_ref(&0u64).cast());
        let (a, b, c) = (a.pointer(), b.pointer(), c.pointer());
        call!(
            api,
            cublasLtMatmul(
                handle,
                description,
                alpha,
                a,
                operand,
                b,
                operand,
                beta,
                c,
                output,
                c,
                output,
                &algorithm.0,
                workspace.pointer(),
                workspace.bytes(),
                stream.handle
            )
        )
    }
}
