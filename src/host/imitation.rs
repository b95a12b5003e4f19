//! Function tables that stand between stevedore and a real driver, and make it look like another.

use std::collections::HashMap;
use std::ffi::c_void;
use std::sync::Arc;

use ash::vk::{self, Handle, MemoryPropertyFlags as Flags};
use parking_lot::{Mutex, RwLock};

use super::profile::{Profile, is_required_vertex_format};
use crate::DeviceInfo;

/// Makes a device report a [`Profile`]'s memory, and fail when told to. Use it to test your own engine, too.
///
/// Only calls through the rewritten [`DeviceInfo`] see it. Allocate images through the real tables.
pub struct Imitation(Arc<State>);

struct State {
    real: DeviceInfo,
    profile: Profile,
    memory: vk::PhysicalDeviceMemoryProperties,
    /// The family that stands for a transfer queue which the device does not have.
    pretended_family: Option<u32>,
    /// That queue is really the graphics queue.
    queue: Mutex<()>,
    ledger: Mutex<Ledger>,
}

#[derive(Default)]
struct Ledger {
    allocations: HashMap<vk::DeviceMemory, Allocation>,
    required_formats_only: bool,
    refused_heaps: u32,
    fallible_calls: u64,
    objects_created: u64,
    planted: Option<(u64, vk::Result)>,
    lost: bool,
    faults: Vec<String>,
}

struct Allocation {
    size: u64,
    kind: vk::MemoryType,
    /// For memory that is not coherent: the real mapping's address, and the bytes that the host is given instead.
    stale: Option<(usize, Vec<u8>)>,
}

/// A function in a table has no closure, so it finds its state by the loader's dispatch pointer, which a device shares
/// with its queues and command buffers, and an instance with its physical devices.
static STATES: RwLock<Vec<([usize; 2], Arc<State>)>> = RwLock::new(Vec::new());

unsafe fn dispatch_key(handle: impl Handle) -> usize {
    // SAFETY: the loader's interface puts that pointer at the start of every dispatchable object.
    unsafe { *(handle.as_raw() as usize as *const usize) }
}

unsafe fn state(handle: impl Handle) -> Arc<State> {
    // SAFETY: the caller of a Vulkan function passes a live handle.
    let key = unsafe { dispatch_key(handle) };
    let states = STATES.read();
    states.iter().find(|(keys, _)| keys.contains(&key)).expect("the imitation was dropped before its tables").1.clone()
}

impl Imitation {
    /// Rewrites `info`'s tables, and gives it a transfer queue under [`Profile::Discrete`].
    ///
    /// # Safety
    /// `info` is truthful, and its instance has no other imitation. The result outlives all use of the new tables, and
    /// every submission to the family's first queue goes through them.
    pub unsafe fn new(info: &mut DeviceInfo, profile: Profile) -> Self {
        let real = info.clone();
        let mut pretended_family = None;
        if profile == Profile::Discrete && info.transfer_queue.is_none() {
            // SAFETY: the handles are live, and a family that is in use has a first queue.
            let (families, queue) = unsafe {
                (
                    real.instance.get_physical_device_queue_family_properties(real.physical),
                    real.device.get_device_queue(real.queue_family, 0),
                )
            };
            info.transfer_queue = Some((queue, *pretended_family.insert(families.len() as u32)));
        }
        (info.instance, info.device) = (instance_tables(&real.instance), device_tables(&real.device));
        // SAFETY: the handles are live.
        let keys = unsafe { [dispatch_key(real.physical), dispatch_key(real.device.handle())] };
        let (queue, ledger) = Default::default();
        let state = Arc::new(State { real, profile, memory: profile.memory(), pretended_family, queue, ledger });
        STATES.write().push((keys, state.clone()));
        Self(state)
    }

    /// Hides every vertex format that Vulkan does not require, from managers created afterwards.
    pub fn set_required_formats_only(&self, only: bool) {
        self.0.ledger.lock().required_formats_only = only;
    }

    /// Makes every allocation from this heap fail.
    pub fn refuse_heap(&self, heap: u32) {
        self.0.ledger.lock().refused_heaps |= 1 << heap;
    }

    /// Makes one fallible call return `result`, after `skipped` more have succeeded. A lost device stays lost.
    pub fn fail_after(&self, skipped: u64, result: vk::Result) {
        let mut ledger = self.0.ledger.lock();
        ledger.planted = Some((ledger.fallible_calls + skipped, result));
    }

    /// How many calls that could have failed have been made.
    pub fn fallible_calls(&self) -> u64 {
        self.0.ledger.lock().fallible_calls
    }

    /// How many Vulkan objects have been created or allocated.
    pub fn objects_created(&self) -> u64 {
        self.0.ledger.lock().objects_created
    }

    /// Hold this while using the queue in a way that the tables do not cover, such as presenting.
    pub fn lock_queue(&self) -> impl Drop {
        self.0.queue.lock()
    }

    /// Breaches of the profile's rules, which the validation layer cannot see.
    pub fn faults(&self) -> Vec<String> {
        self.0.ledger.lock().faults.clone()
    }
}

impl Drop for Imitation {
    fn drop(&mut self) {
        STATES.write().retain(|(_, state)| !Arc::ptr_eq(state, &self.0));
    }
}

impl State {
    /// Counts a fallible call, and gives the failure that was planted for it.
    fn planted(&self, creates: bool) -> Option<vk::Result> {
        let mut ledger = self.ledger.lock();
        let call = ledger.fallible_calls;
        ledger.fallible_calls += 1;
        ledger.objects_created += u64::from(creates);
        let planted = ledger.planted.filter(|planted| planted.0 == call).map(|planted| planted.1);
        if planted == Some(vk::Result::ERROR_DEVICE_LOST) {
            let _queue = self.queue.lock();
            // SAFETY: the lock keeps others off the queue. A lost device runs nothing, so the real one must finish.
            ledger.lost = unsafe { self.real.device.device_wait_idle() }.is_ok();
        }
        planted.or(ledger.lost.then_some(vk::Result::ERROR_DEVICE_LOST))
    }

    fn heap_usage(ledger: &Ledger, heap: u32) -> u64 {
        ledger.allocations.values().filter(|it| it.kind.heap_index == heap).map(|it| it.size).sum()
    }

    fn adjust(&self, vk::PhysicalDeviceProperties { limits, device_type, .. }: &mut vk::PhysicalDeviceProperties) {
        *device_type = match self.profile {
            Profile::Unified | Profile::Noncoherent => vk::PhysicalDeviceType::INTEGRATED_GPU,
            Profile::Rebar | Profile::Discrete => vk::PhysicalDeviceType::DISCRETE_GPU,
        };
        if matches!(self.profile, Profile::Discrete | Profile::Noncoherent) {
            limits.non_coherent_atom_size = Profile::STRICT_ALIGNMENT;
            limits.min_uniform_buffer_offset_alignment = Profile::STRICT_ALIGNMENT;
        }
    }

    /// Copies between a stale mapping and the real one.
    unsafe fn synchronize(&self, ranges: &[vk::MappedMemoryRange], flush: bool) {
        let ledger = &mut *self.ledger.lock();
        for range in ranges {
            let Some(Allocation { stale: Some((real, host)), size, .. }) = ledger.allocations.get_mut(&range.memory)
            else {
                continue;
            };
            if !(range.offset | range.size).is_multiple_of(Profile::STRICT_ALIGNMENT)
                || range.offset + range.size > *size
            {
                ledger.faults.push(format!("{range:?} is not whole atoms within its memory"));
                continue;
            }
            let (real, host) = (std::ptr::with_exposed_provenance_mut::<u8>(*real), host.as_mut_ptr());
            let (from, to) = if flush { (host, real) } else { (real, host) };
            // SAFETY: both hold `size` bytes, and the range lies within that.
            unsafe {
                to.add(range.offset as usize)
                    .copy_from_nonoverlapping(from.add(range.offset as usize), range.size as usize)
            };
        }
    }
}

/// Replaces functions of `$table`. Each body sees its `$state`, and may call Vulkan with the caller's arguments.
macro_rules! replace {
    ($table:ident, $state:ident; $($name:ident($handle:ident: $type:ty $(, $argument:ident: $kind:ty)*) $(-> $result:ty)? $body:block)*) => {$(
        unsafe extern "system" fn $name($handle: $type $(, $argument: $kind)*) $(-> $result)? {
            // SAFETY: the caller has met the duties of the Vulkan function that this stands in for.
            unsafe {
                let $state = state($handle);
                $body
            }
        }
        $table.$name = $name;
    )*};
}

/// Replaces functions that only need to be able to fail. `true` marks those that create an object.
macro_rules! fallible {
    ($table:ident; $($creates:literal $name:ident($handle:ident: $type:ty $(, $argument:ident: $kind:ty)*);)*) => {
        replace! { $table, state; $($name($handle: $type $(, $argument: $kind)*) -> vk::Result {
            state.planted($creates).unwrap_or_else(|| (state.real.device.fp_v1_0().$name)($handle $(, $argument)*))
        })* }
    };
}

type Callbacks<'a> = *const vk::AllocationCallbacks<'a>;

fn instance_tables(real: &ash::Instance) -> ash::Instance {
    let (mut first, mut second) = (real.fp_v1_0().clone(), real.fp_v1_1().clone());
    replace! { first, state;
        get_physical_device_memory_properties(physical: vk::PhysicalDevice, out: *mut vk::PhysicalDeviceMemoryProperties) {
            *out = state.memory;
        }
        get_physical_device_properties(physical: vk::PhysicalDevice, out: *mut vk::PhysicalDeviceProperties) {
            *out = state.real.instance.get_physical_device_properties(physical);
            state.adjust(&mut *out);
        }
        get_physical_device_format_properties(physical: vk::PhysicalDevice, format: vk::Format, out: *mut vk::FormatProperties) {
            *out = state.real.instance.get_physical_device_format_properties(physical, format);
            if state.ledger.lock().required_formats_only && !is_required_vertex_format(format) {
                (*out).buffer_features &= !vk::FormatFeatureFlags::VERTEX_BUFFER;
            }
        }
    }
    replace! { second, state;
        get_physical_device_properties2(physical: vk::PhysicalDevice, out: *mut vk::PhysicalDeviceProperties2) {
            state.real.instance.get_physical_device_properties2(physical, &mut *out);
            state.adjust(&mut (*out).properties);
        }
        get_physical_device_memory_properties2(physical: vk::PhysicalDevice, out: *mut vk::PhysicalDeviceMemoryProperties2) {
            (*out).memory_properties = state.memory;
            // The budget is the only structure that can follow.
            if let Some(budget) = (*out).p_next.cast::<vk::PhysicalDeviceMemoryBudgetPropertiesEXT>().as_mut() {
                for (index, heap) in state.memory.memory_heaps_as_slice().iter().enumerate() {
                    budget.heap_budget[index] = heap.size / 16 * 15;
                    budget.heap_usage[index] = State::heap_usage(&state.ledger.lock(), index as u32);
                }
            }
        }
    }
    ash::Instance::from_parts_1_3(real.handle(), first, second, real.fp_v1_3().clone())
}

fn device_tables(real: &ash::Device) -> ash::Device {
    let mut table = real.fp_v1_0().clone();
    fallible! { table;
        false bind_buffer_memory(device: vk::Device, buffer: vk::Buffer, memory: vk::DeviceMemory, offset: u64);
        true allocate_command_buffers(device: vk::Device, info: *const vk::CommandBufferAllocateInfo, out: *mut vk::CommandBuffer);
        false reset_command_pool(device: vk::Device, pool: vk::CommandPool, flags: vk::CommandPoolResetFlags);
        false begin_command_buffer(commands: vk::CommandBuffer, info: *const vk::CommandBufferBeginInfo);
        false end_command_buffer(commands: vk::CommandBuffer);
        true create_fence(device: vk::Device, info: *const vk::FenceCreateInfo, host: Callbacks, out: *mut vk::Fence);
        false reset_fences(device: vk::Device, count: u32, fences: *const vk::Fence);
        false get_fence_status(device: vk::Device, fence: vk::Fence);
        false wait_for_fences(device: vk::Device, count: u32, fences: *const vk::Fence, all: u32, timeout: u64);
        true create_shader_module(device: vk::Device, info: *const vk::ShaderModuleCreateInfo, host: Callbacks, out: *mut vk::ShaderModule);
        true create_pipeline_layout(device: vk::Device, info: *const vk::PipelineLayoutCreateInfo, host: Callbacks, out: *mut vk::PipelineLayout);
        true create_descriptor_set_layout(device: vk::Device, info: *const vk::DescriptorSetLayoutCreateInfo, host: Callbacks, out: *mut vk::DescriptorSetLayout);
        true create_descriptor_pool(device: vk::Device, info: *const vk::DescriptorPoolCreateInfo, host: Callbacks, out: *mut vk::DescriptorPool);
        true allocate_descriptor_sets(device: vk::Device, info: *const vk::DescriptorSetAllocateInfo, out: *mut vk::DescriptorSet);
        true create_compute_pipelines(device: vk::Device, cache: vk::PipelineCache, count: u32, infos: *const vk::ComputePipelineCreateInfo, host: Callbacks, out: *mut vk::Pipeline);
        true create_graphics_pipelines(device: vk::Device, cache: vk::PipelineCache, count: u32, infos: *const vk::GraphicsPipelineCreateInfo, host: Callbacks, out: *mut vk::Pipeline);
    }
    replace! { table, state;
        queue_submit(queue: vk::Queue, count: u32, infos: *const vk::SubmitInfo, fence: vk::Fence) -> vk::Result {
            state.planted(false).unwrap_or_else(|| {
                let _queue = state.queue.lock();
                (state.real.device.fp_v1_0().queue_submit)(queue, count, infos, fence)
            })
        }
        queue_wait_idle(queue: vk::Queue) -> vk::Result {
            let _queue = state.queue.lock();
            (state.real.device.fp_v1_0().queue_wait_idle)(queue)
        }
        create_command_pool(device: vk::Device, info: *const vk::CommandPoolCreateInfo, host: Callbacks, out: *mut vk::CommandPool) -> vk::Result {
            let pretended = Some((*info).queue_family_index) == state.pretended_family;
            let info = if pretended { (*info).queue_family_index(state.real.queue_family) } else { *info };
            state.planted(true).unwrap_or_else(|| (state.real.device.fp_v1_0().create_command_pool)(device, &info, host, out))
        }
        create_buffer(device: vk::Device, info: *const vk::BufferCreateInfo, host: Callbacks, out: *mut vk::Buffer) -> vk::Result {
            let mut info = *info;
            // The pretended family has the highest number, and the list is sorted.
            if state.pretended_family.is_some() && info.sharing_mode == vk::SharingMode::CONCURRENT {
                info.queue_family_index_count -= 1;
                if info.queue_family_index_count == 1 {
                    info.sharing_mode = vk::SharingMode::EXCLUSIVE;
                }
            }
            state.planted(true).unwrap_or_else(|| (state.real.device.fp_v1_0().create_buffer)(device, &info, host, out))
        }
        get_buffer_memory_requirements(device: vk::Device, buffer: vk::Buffer, out: *mut vk::MemoryRequirements) {
            let all_types = (1 << state.memory.memory_type_count) - 1;
            *out = state.real.device.get_buffer_memory_requirements(buffer).memory_type_bits(all_types);
        }
        allocate_memory(device: vk::Device, info: *const vk::MemoryAllocateInfo, host: Callbacks, out: *mut vk::DeviceMemory) -> vk::Result {
            let (size, kind) = ((*info).allocation_size, state.memory.memory_types[(*info).memory_type_index as usize]);
            let ledger = state.ledger.lock();
            let room = state.memory.memory_heaps[kind.heap_index as usize].size - State::heap_usage(&ledger, kind.heap_index);
            let refused = ledger.refused_heaps >> kind.heap_index & 1 == 1 || size > room;
            drop(ledger);
            let needed = if kind.property_flags.contains(Flags::HOST_VISIBLE) { Flags::HOST_VISIBLE | Flags::HOST_COHERENT } else { Flags::DEVICE_LOCAL };
            let real = state.real.instance.get_physical_device_memory_properties(state.real.physical);
            let real = (0..).zip(real.memory_types_as_slice()).filter(|(_, real)| real.property_flags.contains(needed));
            let real = real.min_by_key(|(_, real)| (real.property_flags ^ kind.property_flags).as_raw().count_ones());
            let Some((index, _)) = real.filter(|_| !refused) else { return vk::Result::ERROR_OUT_OF_DEVICE_MEMORY };
            let allocate = || (state.real.device.fp_v1_0().allocate_memory)(device, &(*info).memory_type_index(index), host, out);
            let result = state.planted(true).unwrap_or_else(allocate);
            if result == vk::Result::SUCCESS {
                state.ledger.lock().allocations.insert(*out, Allocation { size, kind, stale: None });
            }
            result
        }
        free_memory(device: vk::Device, memory: vk::DeviceMemory, host: Callbacks) {
            state.ledger.lock().allocations.remove(&memory);
            (state.real.device.fp_v1_0().free_memory)(device, memory, host);
        }
        map_memory(device: vk::Device, memory: vk::DeviceMemory, offset: u64, size: u64, flags: vk::MemoryMapFlags, out: *mut *mut c_void) -> vk::Result {
            let result = state.planted(false).unwrap_or_else(|| (state.real.device.fp_v1_0().map_memory)(device, memory, offset, size, flags, out));
            if let (vk::Result::SUCCESS, Some(allocation)) = (result, state.ledger.lock().allocations.get_mut(&memory))
                && !allocation.kind.property_flags.contains(Flags::HOST_COHERENT)
            {
                let real = (*out).expose_provenance() - offset as usize;
                let (_, host) = allocation.stale.insert((real, vec![0; allocation.size as usize]));
                *out = host.as_mut_ptr().add(offset as usize).cast();
            }
            result
        }
        flush_mapped_memory_ranges(device: vk::Device, count: u32, ranges: *const vk::MappedMemoryRange) -> vk::Result {
            state.planted(false).unwrap_or_else(|| {
                state.synchronize(std::slice::from_raw_parts(ranges, count as usize), true);
                vk::Result::SUCCESS
            })
        }
        invalidate_mapped_memory_ranges(device: vk::Device, count: u32, ranges: *const vk::MappedMemoryRange) -> vk::Result {
            state.planted(false).unwrap_or_else(|| {
                state.synchronize(std::slice::from_raw_parts(ranges, count as usize), false);
                vk::Result::SUCCESS
            })
        }
    }
    ash::Device::from_parts_1_3(
        real.handle(),
        table,
        real.fp_v1_1().clone(),
        real.fp_v1_2().clone(),
        real.fp_v1_3().clone(),
    )
}
