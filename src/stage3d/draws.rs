//! Binding and drawing.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use super::ErrorClass::{self, RangeError};
use super::buffers::Resource;
use super::{Context3D, IndexBuffer3D, Result, VertexBuffer3D, VertexFormat};
use crate::draw::{Pointer, bits};
use crate::{Builtins, Engine, IndexType};

/// Adobe promises 8; AIR has 16.
const SLOTS: usize = 16;

/// What an AGAL vertex program reads.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Program3D {
    /// The engine's [`Program::key`](crate::Program::key).
    pub key: u64,
    /// Bit n is set if it reads `va`n, which is location n.
    pub attributes: u16,
}

struct Binding {
    buffer: VertexBuffer3D,
    offset: i32,
    format: VertexFormat,
}

#[derive(Default)]
pub(super) struct Frame {
    bindings: [Option<Binding>; SLOTS],
    bound: u16,
    program: Option<Program3D>,
    cleared: bool,
    draws: u64,
}

impl<E: Engine> Context3D<E> {
    /// `setProgram`.
    #[inline]
    pub fn set_program(&mut self, program: Option<Program3D>) {
        self.frame.program = program;
    }

    /// Notes a `clear`, which must come before a frame's draws. The clearing itself is the engine's.
    pub fn clear(&mut self) {
        self.frame.cleared = true;
    }

    /// `present`: ends the frame with [`Manager::hand_in`](crate::Manager::hand_in).
    pub fn present(&mut self) -> Result<()> {
        self.manager.hand_in()?;
        (self.frame.cleared, self.frame.draws) = (false, 0);
        Ok(())
    }

    /// `setVertexBufferAt`. `offset` is in words, and is checked by the draw.
    #[inline]
    pub fn set_vertex_buffer_at(
        &mut self,
        index: i32,
        buffer: Option<&VertexBuffer3D>,
        offset: i32,
        format: VertexFormat,
    ) -> Result<()> {
        RangeError.unless((0..SLOTS as i32).contains(&index), 2006, "there is no such attribute")?;
        self.frame.bound = self.frame.bound & !(1 << index) | u16::from(buffer.is_some()) << index;
        match (&mut self.frame.bindings[index as usize], buffer) {
            (Some(bound), Some(buffer)) if Arc::ptr_eq(&bound.buffer.0, &buffer.0) => {
                (bound.offset, bound.format) = (offset, format)
            }
            (slot, buffer) => *slot = buffer.map(|buffer| Binding { buffer: buffer.clone(), offset, format }),
        }
        Ok(())
    }

    /// `drawTriangles`. `triangles` −1 means all that remain.
    #[inline]
    pub fn draw_triangles(&mut self, indices: &IndexBuffer3D, first_index: i32, triangles: i32) -> Result<()> {
        self.draw(&indices.0, first_index, triangles, 1)
    }

    /// `drawTrianglesInstanced`.
    pub fn draw_triangles_instanced(
        &mut self,
        indices: &IndexBuffer3D,
        instances: i32,
        first_index: i32,
        triangles: i32,
    ) -> Result<()> {
        self.live()?;
        self.need_instancing()?;
        ErrorClass::Error.unless(instances >= 0, 2004, "the number of instances is negative")?;
        self.draw(&indices.0, first_index, triangles, instances as u32)
    }

    #[inline]
    fn draw(&mut self, indices: &Resource, first_index: i32, triangles: i32, instances: u32) -> Result<()> {
        self.live()?;
        ErrorClass::Error.unless(
            self.frame.draws < self.limits.draws,
            3690,
            "there are too many draws since the last present",
        )?;
        self.frame.draws += 1;
        match self.checked_draw(indices, first_index, triangles, instances) {
            // Only the content's own faults are silent.
            Err(error) if !self.enable_error_checking && matches!(error.number, 3600..=3611 | 3692 | 3785 | 3792) => {
                Ok(())
            }
            result => result,
        }
    }

    #[inline]
    fn checked_draw(&mut self, indices: &Resource, first_index: i32, triangles: i32, instances: u32) -> Result<()> {
        use ErrorClass::Error;
        let usable = |resource: &Resource| {
            !resource.disposed.load(Relaxed)
                && self.ledger.as_ref().is_some_and(|ours| Arc::ptr_eq(ours, &resource.ledger))
        };
        let program = self.frame.program.ok_or_else(|| Error.numbered(3600, "no program is set"))?;
        Error.unless(self.frame.cleared, 3692, "the frame has not been cleared")?;
        Error.unless(usable(indices), 3601, "the index buffer is disposed, or is another context's")?;
        Error.unless(
            first_index >= 0 && triangles >= -1,
            3602,
            "the first index or the number of triangles is negative",
        )?;
        let (first, held) = (first_index as u64, u64::from(indices.count));
        let end = first + 3 * if triangles < 0 { held.saturating_sub(first) / 3 } else { triangles as u64 };
        RangeError.unless(end <= held, 3603, "the index buffer has too few indices")?;
        Error.unless(
            self.frame.bound & !program.attributes == 0,
            3607,
            "an attribute is bound that the program does not read",
        )?;

        self.pointers.clear();
        for (nth, slot) in bits(program.attributes.into()).enumerate() {
            let binding = self.frame.bindings[slot]
                .as_ref()
                .ok_or_else(|| Error.numbered(3611, "the program reads an attribute that is not bound"))?;
            let (resource, format, offset) =
                (&*binding.buffer.0, binding.format.format(), i64::from(binding.offset) * 4);
            Error.unless(usable(resource), 3608, "a vertex buffer is disposed, or is another context's")?;
            let inside = offset >= 0 && offset + i64::from(format.size()) <= resource.stride.into();
            RangeError.unless(inside, 3610, "an attribute passes the end of its vertex")?;
            if resource.divisor > 0 {
                Error.unless(nth > 0, 3792, "the lowest attribute cannot hold instance data")?;
                Error.unless(
                    instances.div_ceil(resource.divisor) <= resource.count,
                    3785,
                    "an instance buffer has too few elements",
                )?;
            }
            let pointer = Pointer {
                buffer: resource.id,
                offset: offset as u64,
                stride: resource.stride,
                divisor: resource.divisor,
                format,
            };
            self.pointers.add(slot as u32, pointer);
        }
        let draw = self
            .pointers
            .draw(crate::Program::new(program.key, Builtins::empty()), |streams| self.manager.layout(streams))?;
        Ok(self
            .manager
            .draw(&draw.indexed(indices.id, IndexType::U16, first as u32..end as u32).instances(0..instances))?)
    }
}
