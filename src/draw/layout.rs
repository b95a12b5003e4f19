//! Vertex layouts: what a caller describes, and what the device is finally given.

use std::hash::{BuildHasher, Hash, Hasher};
use std::sync::Arc;

use ash::vk;

use super::Format;
use crate::device::{Caps, Features};
use crate::error::{Error, Result, at_most};

/// Every device has this many vertex bindings.
pub(super) const MOST_BINDINGS: usize = 16;
/// Far above any device's limit, and low enough that no address overflows.
const LONGEST_STRIDE: u32 = 1 << 24;

/// One input of the vertex shader.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Attribute {
    /// The shader's location.
    pub location: u32,
    /// How it is stored.
    pub format: Format,
    /// Bytes from the start of its element.
    pub offset: u32,
}

impl Attribute {
    /// Any offset will do; one that the device cannot fetch is converted.
    pub const fn new(location: u32, format: Format, offset: u32) -> Self {
        Self { location, format, offset }
    }
}

/// The attributes that one buffer range feeds.
#[derive(Clone, Copy, Debug)]
pub struct Stream<'a> {
    /// Bytes from one element to the next; 0 repeats the first.
    pub stride: u32,
    /// 0 for an element a vertex; else how many instances share an element.
    pub divisor: u32,
    /// What each element holds.
    pub attributes: &'a [Attribute],
}

impl<'a> Stream<'a> {
    /// An element for each vertex.
    pub const fn vertices(stride: u32, attributes: &'a [Attribute]) -> Self {
        Self { stride, divisor: 0, attributes }
    }

    /// An element for each instance.
    pub const fn instances(stride: u32, attributes: &'a [Attribute]) -> Self {
        Self { stride, divisor: 1, attributes }
    }
}

/// One Vulkan binding, and where its bytes come from.
#[derive(Clone, Copy, Debug)]
pub(super) struct Feed {
    pub stream: usize,
    /// Where in an element the binding starts, and how many bytes are fetched from there.
    pub offset: u64,
    pub extent: u64,
    pub stride: u64,
    pub divisor: u32,
    pub align: u64,
    /// The one attribute that it widens, if the device cannot fetch that.
    pub converts: Option<Format>,
    /// The conversion also repeats each element, for want of the divisor.
    pub expands: bool,
}

#[derive(Debug, Default)]
pub(super) struct Plan {
    pub feeds: Vec<Feed>,
    pub device: vk::Device,
    /// Stride, and divisor or 0.
    bindings: Vec<(u32, u32)>,
    /// Location, binding, format and offset.
    attributes: Vec<(u32, u32, vk::Format, u32)>,
    hash: u64,
}

/// Streams and attributes, planned for one device. Made by [`Manager::layout`](crate::Manager::layout); cheap to clone.
#[derive(Clone, Debug)]
pub struct Layout(pub(super) Arc<Plan>);

impl Layout {
    pub(crate) fn new(streams: &[Stream], caps: &Caps, device: vk::Device) -> Result<Self> {
        let mut plan = Plan { device, ..Plan::default() };
        for (number, stream) in streams.iter().enumerate() {
            at_most("a stream's stride", stream.stride.into(), LONGEST_STRIDE.into())?;
            let mut shared = None;
            for attribute in stream.attributes {
                plan.check(attribute, caps)?;
                plan.add(number, stream, attribute, &mut shared, caps);
            }
        }
        at_most("the number of vertex bindings", plan.feeds.len() as u64, MOST_BINDINGS as u64)?;
        plan.hash = rustc_hash::FxBuildHasher.hash_one((&plan.bindings, &plan.attributes));
        Ok(Self(Arc::new(plan)))
    }
}

impl Plan {
    fn check(&self, attribute: &Attribute, caps: &Caps) -> Result<()> {
        if !attribute.format.is_valid() {
            return Err(Error::Invalid("a format has 1 to 4 components, and floats cannot be read as integers"));
        } else if self.attributes.iter().any(|known| known.0 == attribute.location) {
            return Err(Error::Invalid("two attributes have the same location"));
        }
        at_most("an attribute's location", attribute.location.into(), u64::from(caps.max_attributes) - 1)
    }

    /// `shared` is the binding of the stream's attributes that need nothing special.
    fn add(&mut self, number: usize, stream: &Stream, attribute: &Attribute, shared: &mut Option<usize>, caps: &Caps) {
        let (&Stream { stride, divisor, .. }, &Attribute { location, format, offset }) = (stream, attribute);
        let divisor = if stride == 0 { 0 } else { divisor };
        let expands = divisor > caps.max_divisor;
        let within_stride = u64::from(offset) + u64::from(format.size()) <= stride.into() || stride == 0;
        let fetchable = (offset | stride).is_multiple_of(format.align())
            && stride <= caps.max_stride
            && stride.is_multiple_of(caps.stride_align)
            && (within_stride || !caps.has(Features::PORTABILITY_SUBSET));
        let native = format.vulkan().filter(|vulkan| fetchable && !expands && caps.fetches(*vulkan));
        let (shares, wide) = (native.is_some() && offset <= caps.max_attribute_offset, format.widened());
        let binding = shared.filter(|_| shares).unwrap_or_else(|| {
            self.feeds.push(Feed {
                stream: number,
                offset: if shares { 0 } else { offset.into() },
                extent: 0,
                stride: stride.into(),
                divisor,
                align: 1,
                converts: native.is_none().then_some(format),
                expands,
            });
            let final_stride = if native.is_some() || stride == 0 { stride } else { wide.size() };
            self.bindings.push((final_stride, if expands { 1 } else { divisor }));
            self.feeds.len() - 1
        });
        if shares {
            *shared = Some(binding);
        }
        let (feed, offset) = (&mut self.feeds[binding], if shares { offset } else { 0 });
        feed.extent = feed.extent.max(u64::from(offset) + u64::from(format.size()));
        feed.align = feed.align.max(if native.is_some() { format.align().into() } else { 4 });
        self.attributes.push((location, binding as u32, native.or(wide.vulkan()).unwrap_or_default(), offset));
    }
}

/// All that a pipeline must know of a draw's input, after any conversion. Put it in the pipeline's key.
///
/// Cloning, hashing and comparing take constant time as a rule, and allocate nothing.
#[derive(Clone, Debug)]
pub struct InputState {
    pub(super) plan: Arc<Plan>,
    pub(super) topology: vk::PrimitiveTopology,
    pub(super) restart: bool,
}

impl InputState {
    #[inline]
    pub(super) fn is(&self, plan: &Arc<Plan>, topology: vk::PrimitiveTopology, restart: bool) -> bool {
        let same = |ours: &Plan| {
            ours.hash == plan.hash && (&ours.bindings, &ours.attributes) == (&plan.bindings, &plan.attributes)
        };
        (self.topology, self.restart) == (topology, restart) && (Arc::ptr_eq(&self.plan, plan) || same(&self.plan))
    }

    /// Calls `create` with a pipeline description that has the vertex input and input assembly states filled in.
    pub fn with_create_info<T>(&self, create: impl FnOnce(vk::GraphicsPipelineCreateInfo) -> T) -> T {
        let numbered = || (0..).zip(self.plan.bindings.iter().copied());
        let bindings = Vec::from_iter(numbered().map(|(binding, (stride, divisor))| {
            let input_rate = if divisor == 0 { vk::VertexInputRate::VERTEX } else { vk::VertexInputRate::INSTANCE };
            vk::VertexInputBindingDescription { binding, stride, input_rate }
        }));
        let divisors =
            numbered().map(|(binding, (_, divisor))| vk::VertexInputBindingDivisorDescriptionEXT { binding, divisor });
        let divisors = Vec::from_iter(divisors.filter(|binding| binding.divisor > 1));
        let attributes = Vec::from_iter(self.plan.attributes.iter().map(|&(location, binding, format, offset)| {
            vk::VertexInputAttributeDescription { location, binding, format, offset }
        }));
        let mut divisor_state =
            vk::PipelineVertexInputDivisorStateCreateInfoEXT::default().vertex_binding_divisors(&divisors);
        let mut vertices = vk::PipelineVertexInputStateCreateInfo::default()
            .vertex_binding_descriptions(&bindings)
            .vertex_attribute_descriptions(&attributes);
        if !divisors.is_empty() {
            vertices = vertices.push_next(&mut divisor_state);
        }
        let assembly = vk::PipelineInputAssemblyStateCreateInfo::default()
            .topology(self.topology)
            .primitive_restart_enable(self.restart);
        create(vk::GraphicsPipelineCreateInfo::default().vertex_input_state(&vertices).input_assembly_state(&assembly))
    }

    /// The topology that the device draws.
    pub fn topology(&self) -> vk::PrimitiveTopology {
        self.topology
    }

    /// Each attribute's location and final format.
    pub fn attributes(&self) -> impl Iterator<Item = (u32, vk::Format)> {
        self.plan.attributes.iter().map(|attribute| (attribute.0, attribute.2))
    }
}

impl PartialEq for InputState {
    fn eq(&self, other: &Self) -> bool {
        self.is(&other.plan, other.topology, other.restart)
    }
}

impl Eq for InputState {}

impl Hash for InputState {
    fn hash<H: Hasher>(&self, state: &mut H) {
        (self.plan.hash, self.topology, self.restart).hash(state);
    }
}
