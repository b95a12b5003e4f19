//! Attribute arrays and constants.

use super::ErrorCode::{InvalidEnum, InvalidOperation, InvalidValue};
use super::{Buffer, Context, DataType, Extension, InputType, MAX_VERTEX_ATTRIBS, Result, Target, unsigned};
use crate::draw::Reading;
use crate::{Engine, Format};

/// The value of an attribute whose array is disabled.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Constant {
    /// `vertexAttrib4f`; the shorter forms fill up with 0, 0, 0, 1.
    Float([f32; 4]),
    /// `vertexAttribI4i`
    Int([i32; 4]),
    /// `vertexAttribI4ui`
    Uint([u32; 4]),
}

impl Default for Constant {
    fn default() -> Self {
        Self::Float([0.0, 0.0, 0.0, 1.0])
    }
}

impl Constant {
    #[inline]
    pub(super) fn parts(self) -> (InputType, [u32; 4]) {
        match self {
            Self::Float(value) => (InputType::Float, bytemuck::cast(value)),
            Self::Int(value) => (InputType::Int, bytemuck::cast(value)),
            Self::Uint(value) => (InputType::Uint, value),
        }
    }
}

/// What `getVertexAttrib` and `getVertexAttribOffset` report.
#[derive(Clone, Copy, Debug, PartialEq)]
#[allow(missing_docs, reason = "each field is the query of that name")]
pub struct VertexAttrib {
    pub buffer: Option<Buffer>,
    pub enabled: bool,
    pub size: u8,
    pub stride: u8,
    pub data_type: DataType,
    pub normalized: bool,
    pub integer: bool,
    pub divisor: u32,
    pub offset: u64,
    pub current: Constant,
}

#[derive(Clone, Copy)]
pub(super) struct Array {
    pub buffer: Option<u32>,
    pub offset: u64,
    pub format: Format,
    /// As given: 0 means tightly packed.
    pub stride: u8,
    pub divisor: u32,
    data_type: DataType,
    normalized: bool,
}

impl Array {
    const UNSET: Self = Self {
        buffer: None,
        offset: 0,
        format: Format::FLOAT4,
        stride: 0,
        divisor: 0,
        data_type: DataType::Float,
        normalized: false,
    };
}

/// One vertex array object.
#[derive(Default)]
pub(super) struct ArrayState {
    /// Only as long as the highest attribute that has been set, so that thousands of these stay in cache.
    pub arrays: Vec<Array>,
    pub enabled: u32,
    /// The attributes that have a buffer.
    pub fed: u32,
    pub elements: Option<u32>,
    pub was_bound: bool,
}

impl ArrayState {
    #[inline]
    fn array_mut(&mut self, index: u32) -> &mut Array {
        if self.arrays.len() <= index as usize {
            self.arrays.resize(index as usize + 1, Array::UNSET);
        }
        &mut self.arrays[index as usize]
    }

    /// Each attachment's buffer.
    pub fn buffers(&self) -> impl Iterator<Item = u32> {
        self.arrays.iter().filter_map(|array| array.buffer).chain(self.elements)
    }

    /// Empties the bindings that name a buffer, and counts them.
    pub fn detach(&mut self, slot: u32) -> u32 {
        let mut count = u32::from(self.elements.take_if(|bound| *bound == slot).is_some());
        for (index, array) in self.arrays.iter_mut().enumerate().filter(|(_, array)| array.buffer == Some(slot)) {
            (array.buffer, self.fed, count) = (None, self.fed & !(1 << index), count + 1);
        }
        count
    }
}

#[inline]
fn check_index(index: u32) -> Result<()> {
    InvalidValue.unless(index < MAX_VERTEX_ATTRIBS, "there is no attribute with that index")
}

impl<E: Engine> Context<E> {
    /// `vertexAttribPointer`.
    #[inline]
    pub fn vertex_attrib_pointer(
        &mut self,
        index: u32,
        size: i32,
        data_type: DataType,
        normalized: bool,
        stride: i32,
        offset: i64,
    ) -> Result<()> {
        let in_1 = (data_type as u32) < DataType::Int as u32 || data_type == DataType::Float;
        InvalidEnum.unless(in_1 || self.is_2(), "the type needs WebGL 2")?;
        let format = if normalized { Format::normalized } else { Format::float };
        self.point(
            index,
            Array { format: format(data_type.component(), 0), data_type, normalized, ..Array::UNSET },
            size,
            stride,
            offset,
        )
    }

    /// `vertexAttribIPointer`.
    pub fn vertex_attrib_i_pointer(
        &mut self,
        index: u32,
        size: i32,
        data_type: DataType,
        stride: i32,
        offset: i64,
    ) -> Result<()> {
        self.need_2()?;
        InvalidEnum.unless(data_type as u32 <= DataType::UnsignedInt as u32, "the type is not a plain integer")?;
        self.point(
            index,
            Array { format: Format::integer(data_type.component(), 0), data_type, ..Array::UNSET },
            size,
            stride,
            offset,
        )
    }

    #[inline]
    fn point(&mut self, index: u32, mut array: Array, size: i32, stride: i32, offset: i64) -> Result<()> {
        check_index(index)?;
        InvalidValue.unless((1..=4).contains(&size), "an attribute has 1 to 4 components")?;
        InvalidValue.unless((0..=255).contains(&stride), "a stride is 0 to 255 bytes")?;
        (array.format.count, array.stride, array.offset) = (size as u8, stride as u8, unsigned(offset)?);
        array.buffer = self.bound(Target::Array)?;
        let packed = matches!(array.data_type, DataType::Int2101010Rev | DataType::UnsignedInt2101010Rev);
        InvalidOperation.unless(!packed || size == 4, "a packed type has 4 components")?;
        let aligned = (array.offset | u64::from(array.stride)) & u64::from(array.format.align() - 1) == 0;
        InvalidOperation.unless(aligned, "the stride and offset must be multiples of the type's size")?;
        InvalidOperation.unless(array.buffer.is_some() || offset == 0, "no array buffer is bound")?;

        let state = &mut self.arrays[self.array];
        state.fed = state.fed & !(1 << index) | u32::from(array.buffer.is_some()) << index;
        let slot = state.array_mut(index);
        let old = std::mem::replace(slot, Array { divisor: slot.divisor, ..array });
        self.reattach(old.buffer, array.buffer);
        Ok(())
    }

    /// `enableVertexAttribArray`.
    #[inline]
    pub fn enable_vertex_attrib_array(&mut self, index: u32) -> Result<()> {
        check_index(index).map(|()| self.arrays[self.array].enabled |= 1 << index)
    }

    /// `disableVertexAttribArray`.
    #[inline]
    pub fn disable_vertex_attrib_array(&mut self, index: u32) -> Result<()> {
        check_index(index).map(|()| self.arrays[self.array].enabled &= !(1 << index))
    }

    /// `vertexAttribDivisor`.
    pub fn vertex_attrib_divisor(&mut self, index: u32, divisor: u32) -> Result<()> {
        self.need(Extension::InstancedArrays)?;
        check_index(index).map(|()| self.arrays[self.array].array_mut(index).divisor = divisor)
    }

    /// `vertexAttrib4f`, `vertexAttribI4i` and their kin.
    pub fn vertex_attrib(&mut self, index: u32, value: Constant) -> Result<()> {
        check_index(index)?;
        if value.parts().0 != InputType::Float {
            self.need_2()?;
        }
        let old = std::mem::replace(&mut self.constants[index as usize], value);
        self.changed_constants |= u32::from(old.parts() != value.parts()) << index;
        Ok(())
    }

    /// `getVertexAttrib` and `getVertexAttribOffset`.
    pub fn get_vertex_attrib(&self, index: u32) -> Result<VertexAttrib> {
        check_index(index)?;
        let state = &self.arrays[self.array];
        let &Array { buffer, offset, format, stride, divisor, data_type, normalized } =
            state.arrays.get(index as usize).unwrap_or(&Array::UNSET);
        Ok(VertexAttrib {
            buffer: buffer.map(|slot| Buffer(self.buffers.name(slot))),
            enabled: state.enabled >> index & 1 == 1,
            size: format.count,
            integer: format.reading == Reading::Integer,
            current: self.constants[index as usize],
            stride,
            data_type,
            normalized,
            divisor,
            offset,
        })
    }
}
