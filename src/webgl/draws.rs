//! Programs, as far as buffers are concerned, and the draw calls.

use super::ErrorCode::{InvalidEnum, InvalidOperation, InvalidValue};
use super::{
    Context, DataType, Extension, MAX_UNIFORM_BUFFER_BINDINGS, MAX_VERTEX_ATTRIBS, Mode, Result, Target, unsigned,
};
use crate::draw::{Pointer, Reading, bits};
use crate::{Component, Engine, Format, IndexType, Slice};

/// The base type of a vertex shader's input.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum InputType {
    /// `float`, `vec*`, or a column of a matrix.
    #[default]
    Float,
    /// `int` or `ivec*`.
    Int,
    /// `uint` or `uvec*`.
    Uint,
}

impl InputType {
    #[inline]
    fn of(format: Format) -> Self {
        match format.reading {
            Reading::Integer if format.is_signed() => Self::Int,
            Reading::Integer => Self::Uint,
            _ => Self::Float,
        }
    }

    fn four(self) -> Format {
        match self {
            Self::Float => Format::FLOAT4,
            Self::Int => Format::integer(Component::I32, 4),
            Self::Uint => Format::integer(Component::U32, 4),
        }
    }
}

/// What a linked program reads.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Program {
    core: crate::Program,
    inputs: u32,
    types: [InputType; MAX_VERTEX_ATTRIBS as usize],
    blocks: u32,
    block_sizes: [u32; MAX_UNIFORM_BUFFER_BINDINGS as usize],
}

impl Program {
    /// `inputs` are the active attributes' locations and types.
    ///
    /// `blocks` are the active uniform blocks' binding points and sizes, where a size of 0 takes the whole bound range.
    /// The engine gets their ranges in the order of their binding points.
    pub fn new(core: crate::Program, inputs: &[(u32, InputType)], blocks: &[(u32, u32)]) -> Result<Self> {
        let mut program =
            Self { core, inputs: 0, types: Default::default(), blocks: 0, block_sizes: Default::default() };
        for &(location, kind) in inputs {
            InvalidValue.unless(location < MAX_VERTEX_ATTRIBS, "there is no attribute with that index")?;
            program.inputs |= 1 << location;
            program.types[location as usize] = kind;
        }
        for &(binding, size) in blocks {
            InvalidValue.unless(binding < MAX_UNIFORM_BUFFER_BINDINGS, "there is no binding with that index")?;
            program.blocks |= 1 << binding;
            program.block_sizes[binding as usize] = size.max(program.block_sizes[binding as usize]);
        }
        Ok(program)
    }
}

impl<E: Engine> Context<E> {
    /// `useProgram`.
    #[inline]
    pub fn use_program(&mut self, program: Option<&Program>) {
        self.program = program.copied();
    }

    /// `drawArrays`.
    #[inline]
    pub fn draw_arrays(&mut self, mode: Mode, first: i32, count: i32) -> Result<()> {
        self.draw(mode, None, unsigned(first)?, unsigned(count)?, 1)
    }

    /// `drawArraysInstanced`.
    #[inline]
    pub fn draw_arrays_instanced(&mut self, mode: Mode, first: i32, count: i32, instances: i32) -> Result<()> {
        self.need(Extension::InstancedArrays)?;
        self.draw(mode, None, unsigned(first)?, unsigned(count)?, unsigned(instances)?)
    }

    /// `drawElements`. A draw that would fetch past the end of a buffer is `INVALID_OPERATION`.
    #[inline]
    pub fn draw_elements(&mut self, mode: Mode, count: i32, data_type: DataType, offset: i64) -> Result<()> {
        self.draw_indexed(mode, count, data_type, offset, 1)
    }

    /// `drawElementsInstanced`.
    #[inline]
    pub fn draw_elements_instanced(
        &mut self,
        mode: Mode,
        count: i32,
        data_type: DataType,
        offset: i64,
        instances: i32,
    ) -> Result<()> {
        self.need(Extension::InstancedArrays)?;
        self.draw_indexed(mode, count, data_type, offset, instances)
    }

    /// `drawRangeElements`. The range is not relied on: the indices are checked as in any draw.
    pub fn draw_range_elements(
        &mut self,
        mode: Mode,
        start: u32,
        end: u32,
        count: i32,
        data_type: DataType,
        offset: i64,
    ) -> Result<()> {
        self.need_2()?;
        InvalidValue.unless(start <= end, "the range ends before it starts")?;
        self.draw_indexed(mode, count, data_type, offset, 1)
    }

    #[inline]
    fn draw_indexed(&mut self, mode: Mode, count: i32, data_type: DataType, offset: i64, instances: i32) -> Result<()> {
        let kind = match data_type {
            DataType::UnsignedByte => IndexType::U8,
            DataType::UnsignedShort => IndexType::U16,
            DataType::UnsignedInt if self.extensions[Extension::ElementIndexUint as usize] => IndexType::U32,
            _ => return Err(InvalidEnum.because("the type is not one for indices here")),
        };
        let (count, offset, instances): (u32, u64, u32) = (unsigned(count)?, unsigned(offset)?, unsigned(instances)?);
        InvalidOperation.unless(offset & (kind.size() - 1) == 0, "the offset must be a multiple of the index size")?;
        let buffer = self.storage(self.accessible(Target::ElementArray)?);
        self.draw(mode, Some((buffer.slice(if count == 0 { 0 } else { offset }..), kind)), 0, count, instances)
    }

    #[inline]
    fn draw(
        &mut self,
        mode: Mode,
        indices: Option<(Slice, IndexType)>,
        first: u32,
        count: u32,
        instances: u32,
    ) -> Result<()> {
        let (program, restart) = (self.gather()?, self.is_2());
        let draw = self.pointers.draw(program, |streams| self.manager.layout(streams))?;
        let draw = draw.topology(mode.topology()).instances(0..instances).uniforms(&self.uniforms);
        Ok(self.manager.draw(&match indices {
            Some((indices, kind)) => draw.indexed(indices, kind, 0..count).restart(restart),
            None => draw.vertices(first..first + count),
        })?)
    }

    /// Collects the pointers and uniform ranges that the program reads.
    #[inline(always)]
    fn gather(&mut self) -> Result<crate::Program> {
        let program = self.program.as_ref().ok_or_else(|| InvalidOperation.because("no program is in use"))?;
        let state = &self.arrays[self.array];
        InvalidOperation.unless(state.enabled & !state.fed == 0, "an enabled attribute has no buffer")?;
        if self.has_feedback {
            let mut fetched = bits(state.enabled).filter_map(|location| state.arrays[location].buffer);
            fetched.try_for_each(|slot| self.refuse_feedback_conflict(slot))?;
        }
        self.pointers.clear();
        let (mut per_vertex, mut per_instance) = (false, false);
        for location in bits(program.inputs) {
            let array = state.arrays.get(location).filter(|_| state.enabled >> location & 1 == 1);
            let pointer = match array.and_then(|array| Some((array, array.buffer?))) {
                Some((array, slot)) => {
                    (per_vertex, per_instance) = (per_vertex || array.divisor == 0, per_instance || array.divisor > 0);
                    let stride = if array.stride == 0 { array.format.size() } else { array.stride.into() };
                    Pointer {
                        buffer: self.storage(slot),
                        offset: array.offset,
                        stride,
                        divisor: array.divisor,
                        format: array.format,
                    }
                }
                None => {
                    let ((kind, words), offset) = (self.constants[location].parts(), location as u64 * 16);
                    if self.changed_constants >> location & 1 == 1 {
                        self.manager.write(&self.constant_buffer, offset, &words)?;
                        self.changed_constants &= !(1 << location);
                    }
                    Pointer::constant(self.constant_buffer.id(), offset, kind.four())
                }
            };
            let matches = InputType::of(pointer.format) == program.types[location];
            InvalidOperation.unless(matches, "an attribute's type is not the one that the shader reads")?;
            self.pointers.add(location as u32, pointer);
        }
        InvalidOperation
            .unless(per_vertex || !per_instance || self.is_2(), "WebGL 1 needs an array with no divisor")?;

        self.uniforms.clear();
        for binding in bits(program.blocks) {
            let (range, size) =
                (self.bound_range(Target::Uniform, binding as u32)?, u64::from(program.block_sizes[binding]));
            InvalidOperation.unless(range.len >= size, "a uniform block's range is too short")?;
            let len = if size == 0 { range.len.min(self.manager.store.device.caps.max_uniform_range) } else { size };
            self.uniforms.push(Slice { len, ..range });
        }
        Ok(program.core)
    }
}
