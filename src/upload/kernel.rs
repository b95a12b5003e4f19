//! Compute pipelines. All share one layout: parameters, then outputs, then inputs, as storage buffers of set 0.

use std::sync::Arc;

use ash::vk;

use crate::device::Device;
use crate::error::{Error, Result};

pub(crate) const KERNEL_OUTPUTS: usize = 3;
pub(crate) const KERNEL_INPUTS: usize = 4;
pub(super) const BINDINGS: usize = 1 + KERNEL_OUTPUTS + KERNEL_INPUTS;
/// Every kernel's workgroup size.
pub(crate) const WORKGROUP: u32 = 64;

/// Names a compute pipeline, which is created at its first use.
#[derive(Clone, Copy)]
pub(crate) struct Kernel<'a> {
    /// Tells it from every other kernel in the process.
    pub id: u64,
    pub spirv: &'a [u8],
}

impl Kernel<'static> {
    pub const SCATTER: Self = Self { id: 0, spirv: crate::spirv!("scatter") };
    pub const CONVERT: Self = Self { id: 1, spirv: crate::spirv!("convert") };
    pub const PROCESS: Self = Self { id: 2, spirv: crate::spirv!("process") };
    /// Callers' kernels are numbered from here.
    pub const FIRST_FREE_ID: u64 = 3;
}

pub(crate) struct Kernels {
    device: Arc<Device>,
    pub(super) set_layout: vk::DescriptorSetLayout,
    pub(super) layout: vk::PipelineLayout,
    pipelines: Vec<(u64, vk::Pipeline)>,
}

impl Kernels {
    pub fn new(device: Arc<Device>) -> Self {
        Self { device, set_layout: Default::default(), layout: Default::default(), pipelines: Vec::new() }
    }

    pub fn pipeline(&mut self, kernel: Kernel) -> Result<vk::Pipeline> {
        if let Some(&(_, pipeline)) = self.pipelines.iter().find(|(id, _)| *id == kernel.id) {
            return Ok(pipeline);
        }
        self.create_layouts()?;
        let code = ash::util::read_spv(&mut std::io::Cursor::new(kernel.spirv));
        let code = code.map_err(|_| Error::Invalid("the program is not SPIR-V"))?;
        // SAFETY: a kernel is valid SPIR-V for this layout: ours by the build, a caller's by their word.
        let pipeline = unsafe {
            let module = self.device.create_shader_module(&vk::ShaderModuleCreateInfo::default().code(&code), None)?;
            let stage = vk::PipelineShaderStageCreateInfo::default().stage(vk::ShaderStageFlags::COMPUTE);
            let info = vk::ComputePipelineCreateInfo::default().stage(stage.module(module).name(c"main"));
            let created = self.device.create_compute_pipelines(Default::default(), &[info.layout(self.layout)], None);
            self.device.destroy_shader_module(module, None);
            created.map_err(|(_, result)| result)?[0]
        };
        self.pipelines.push((kernel.id, pipeline));
        Ok(pipeline)
    }

    fn create_layouts(&mut self) -> Result<()> {
        let bindings: [_; BINDINGS] = std::array::from_fn(|binding| {
            vk::DescriptorSetLayoutBinding::default()
                .binding(binding as u32)
                .descriptor_type(vk::DescriptorType::STORAGE_BUFFER)
                .descriptor_count(1)
                .stage_flags(vk::ShaderStageFlags::COMPUTE)
        });
        if self.set_layout == vk::DescriptorSetLayout::null() {
            let info = vk::DescriptorSetLayoutCreateInfo::default().bindings(&bindings);
            // SAFETY: the device is live.
            self.set_layout = unsafe { self.device.create_descriptor_set_layout(&info, None) }?;
        }
        if self.layout == vk::PipelineLayout::null() {
            let info = vk::PipelineLayoutCreateInfo::default().set_layouts(std::slice::from_ref(&self.set_layout));
            // SAFETY: the device and the set layout are live.
            self.layout = unsafe { self.device.create_pipeline_layout(&info, None) }?;
        }
        Ok(())
    }
}

impl Drop for Kernels {
    fn drop(&mut self) {
        // SAFETY: the manager has waited for its last batch; null handles are ignored.
        unsafe {
            self.pipelines.iter().for_each(|(_, pipeline)| self.device.destroy_pipeline(*pipeline, None));
            self.device.destroy_pipeline_layout(self.layout, None);
            self.device.destroy_descriptor_set_layout(self.set_layout, None);
        }
    }
}
