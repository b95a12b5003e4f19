//! The engine's own compute pass mirrors a triangle between two draws of it, and a ticket brings the result back.

mod common;

use stevedore::ash::vk;
use stevedore::{Access, Attribute, BufferDesc, Draw, Format, Stream, Usage};

const MIRROR: &str = "
    @group(0) @binding(0) var<storage, read_write> vertices: array<array<f32, 5>, 3>;
    @compute @workgroup_size(3)
    fn main(@builtin(local_invocation_index) n: u32) { vertices[n] = array(-vertices[n][0], vertices[n][1], 0.0, 1.0, 0.0); }";

fn main() -> common::Result {
    let (mut manager, program) = common::open()?;
    let layout = manager.layout(&[Stream::vertices(
        20,
        &[Attribute::new(0, Format::FLOAT2, 0), Attribute::new(1, Format::FLOAT3, 8)],
    )])?;
    let corners = [[-0.9f32, 0.9, 1.0, 0.0, 0.0], [-0.9, -0.9, 1.0, 0.0, 0.0], [-0.1, 0.0, 1.0, 0.0, 0.0]];
    let triangle = manager.create_with(&BufferDesc::new(Usage::VERTEX | Usage::STORAGE), &corners)?;
    let (device, compute, storage) =
        (manager.device_info().device.clone(), vk::PipelineBindPoint::COMPUTE, vk::DescriptorType::STORAGE_BUFFER);
    let code = stevedore::ash::util::read_spv(&mut std::io::Cursor::new(stevedore::host::compile_wgsl(MIRROR)?))?;

    // SAFETY: this is an ordinary compute pipeline, whose objects are destroyed once the device is done with them.
    unsafe {
        let binding = vk::DescriptorSetLayoutBinding::default()
            .descriptor_type(storage)
            .descriptor_count(1)
            .stage_flags(vk::ShaderStageFlags::COMPUTE);
        let set_layouts = [device
            .create_descriptor_set_layout(&vk::DescriptorSetLayoutCreateInfo::default().bindings(&[binding]), None)?];
        let pipeline_layout =
            device.create_pipeline_layout(&vk::PipelineLayoutCreateInfo::default().set_layouts(&set_layouts), None)?;
        let module = device.create_shader_module(&vk::ShaderModuleCreateInfo::default().code(&code), None)?;
        let stage = vk::PipelineShaderStageCreateInfo::default()
            .stage(vk::ShaderStageFlags::COMPUTE)
            .module(module)
            .name(c"main");
        let info = vk::ComputePipelineCreateInfo::default().stage(stage).layout(pipeline_layout);
        let pipeline =
            device.create_compute_pipelines(Default::default(), &[info], None).map_err(|failure| failure.1)?[0];
        let sizes = [vk::DescriptorPoolSize { ty: storage, descriptor_count: 1 }];
        let pool = device
            .create_descriptor_pool(&vk::DescriptorPoolCreateInfo::default().max_sets(1).pool_sizes(&sizes), None)?;
        let sets = device.allocate_descriptor_sets(
            &vk::DescriptorSetAllocateInfo::default().descriptor_pool(pool).set_layouts(&set_layouts),
        )?;

        let streams = [triangle.slice(..)];
        let draw = Draw::new(program, &layout, &streams).vertices(0..3);
        manager.draw(&draw)?;
        manager.on_device([Access::Write(triangle.slice(..))], |_, commands, [range]| {
            let buffer = [vk::DescriptorBufferInfo { buffer: range.buffer, offset: range.offset, range: range.size }];
            device.update_descriptor_sets(
                &[vk::WriteDescriptorSet::default().dst_set(sets[0]).descriptor_type(storage).buffer_info(&buffer)],
                &[],
            );
            device.cmd_bind_pipeline(commands, compute, pipeline);
            device.cmd_bind_descriptor_sets(commands, compute, pipeline_layout, 0, &sets, &[]);
            device.cmd_dispatch(commands, 1, 1, 1);
        })?;
        manager.draw(&draw)?;
        let (ticket, mut first) = (manager.read_later(&triangle)?, [0f32; 2]);
        manager.hand_in()?;
        manager.redeem(&ticket, &mut first)?;
        println!("the first corner is now {first:?}");

        device.destroy_descriptor_pool(pool, None);
        device.destroy_pipeline(pipeline, None);
        device.destroy_shader_module(module, None);
        device.destroy_pipeline_layout(pipeline_layout, None);
        device.destroy_descriptor_set_layout(set_layouts[0], None);
    }
    common::print(&mut manager)
}
