//! Runs random calls on the library and on plain byte arrays, and compares every read and everything that draws fetch.

use std::ops::Range;
use std::ptr::NonNull;

use stevedore::host::Headless;
use stevedore::*;

use crate::probe::{self, Inputs, Picture};

/// Where choices come from: a seed, or a fuzzer's bytes.
pub enum Dice<'a> {
    /// This many more calls, chosen by a generator.
    Seeded(fastrand::Rng, usize),
    /// Until the bytes run out.
    Bytes(std::slice::Iter<'a, u8>),
}

impl Dice<'_> {
    /// `calls` random calls.
    pub fn seeded(seed: u64, calls: usize) -> Self {
        Self::Seeded(fastrand::Rng::with_seed(seed), calls)
    }

    fn has_more(&mut self) -> bool {
        match self {
            Self::Seeded(_, calls) => calls.checked_sub(1).map(|fewer| *calls = fewer).is_some(),
            Self::Bytes(bytes) => bytes.len() > 0,
        }
    }

    fn below(&mut self, limit: usize) -> usize {
        match self {
            Self::Seeded(random, _) => random.usize(..limit.max(1)),
            Self::Bytes(bytes) => {
                let needed = (usize::BITS - limit.saturating_sub(1).leading_zeros()).div_ceil(8) as usize;
                bytes.take(needed).fold(0, |sum, byte| sum << 8 | usize::from(*byte)) % limit.max(1)
            }
        }
    }

    fn one_in(&mut self, odds: usize) -> bool {
        self.below(odds) == odds - 1
    }

    fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.below(choices.len())]
    }

    /// Favours the whole, and short ranges near the start, so that calls meet each other.
    fn range(&mut self, size: usize) -> Range<usize> {
        let (reach, longest, grain) = match self.below(8) {
            0 => return 0..size,
            1 => (size, size, 1),
            2 => (size, 64, 4),
            3 | 4 => (400, 40, 1),
            _ => (400, 130, 16),
        };
        let start = self.below(reach.min(size) + 1) / grain * grain;
        start..start + self.below(longest.min(size - start) + 1) / grain * grain
    }
}

/// `None` is a byte that a discard has left open.
type Bytes = Vec<Option<u8>>;

struct Twin {
    buffer: Buffer,
    bytes: Bytes,
    usage: Usage,
    pool: Pool,
    pinned: bool,
    lent: Option<NonNull<[u8]>>,
}

/// The library and its model, side by side.
pub struct Model<'a> {
    /// The library.
    pub manager: &'a mut Headless,
    /// Calls may fail for want of memory or a device, and pictures are not compared.
    pub faulty: bool,
    /// Breaks the order on purpose: each write reaches the library one draw late.
    pub misordered: bool,
    /// How many calls have failed.
    pub failures: usize,
    delayed: Vec<(BufferId, u64, Vec<u8>)>,
    twins: Vec<Twin>,
    tickets: Vec<(Ticket, Bytes)>,
    programs: Vec<(Inputs, Program)>,
    loader: Loader,
    picture: Picture,
    noise: fastrand::Rng,
}

fn slice(buffer: &Buffer, range: &Range<usize>) -> Slice {
    buffer.slice(range.start as u64..range.end as u64)
}

fn known(bytes: &[u8]) -> Bytes {
    bytes.iter().copied().map(Some).collect()
}

#[track_caller]
fn compare(got: &[u8], expected: &[Option<u8>]) {
    let wrong = got.iter().zip(expected).position(|(got, expected)| expected.is_some_and(|expected| expected != *got));
    assert_eq!(wrong, None, "a read of {} bytes is wrong at this byte", got.len());
}

/// The little-endian number in `bytes`, if all are known.
fn number(bytes: &[Option<u8>]) -> Option<u32> {
    bytes.iter().rev().try_fold(0, |sum, byte| Some(sum << 8 | u32::from((*byte)?)))
}

impl<'a> Model<'a> {
    /// Starts with no buffer.
    pub fn new(manager: &'a mut Headless) -> Self {
        let plain = Inputs::default();
        let inputs = [
            plain,
            Inputs { second: true, uniform: true, ..plain },
            Inputs { second: true, vertex_index: true, ..plain },
        ];
        let programs = inputs.map(|inputs| (inputs, probe::program(manager, inputs).unwrap())).into();
        let (delayed, twins, tickets, picture) = Default::default();
        let (loader, noise) = (manager.loader(), fastrand::Rng::with_seed(0));
        Self {
            manager,
            faulty: false,
            misordered: false,
            failures: 0,
            delayed,
            twins,
            tickets,
            programs,
            loader,
            picture,
            noise,
        }
    }

    /// Makes the calls that `dice` chooses.
    pub fn play(&mut self, dice: &mut Dice) {
        while dice.has_more() {
            match self.call(dice) {
                Ok(()) => {}
                Err(Error::OutOfMemory { .. } | Error::Vulkan(_) | Error::DeviceLost) if self.faulty => {
                    self.failures += 1
                }
                Err(error) => panic!("{error}"),
            }
        }
    }

    /// How many pixels show that a draw fetched the wrong bytes.
    pub fn wrong_pixels(&mut self) -> usize {
        self.picture.differences(self.manager)
    }

    /// Reads every buffer and ticket back, compares it, and drops it.
    pub fn check_bytes(&mut self) {
        while !self.tickets.is_empty() {
            self.redeem().unwrap();
        }
        for twin in self.twins.drain(..) {
            let mut bytes = vec![0; twin.bytes.len()];
            self.manager.read(&twin.buffer, 0, &mut bytes).unwrap();
            compare(&bytes, &twin.bytes);
        }
    }

    /// Small values, as often as not, so that the bytes make valid indices.
    fn data(&mut self, dice: &mut Dice, len: usize) -> Vec<u8> {
        let width = dice.pick(&[0, 0, 0, 1, 2, 4]);
        let mut byte = |at: usize| match width {
            0 => self.noise.u8(..),
            _ if at.is_multiple_of(width) => self.noise.u8(..24),
            _ => 0,
        };
        (0..len).map(&mut byte).collect()
    }

    fn call(&mut self, dice: &mut Dice) -> Result<()> {
        let choice = dice.below(64);
        if self.twins.len() < 2 || (choice < 3 && self.twins.len() < 8) {
            return self.create(dice);
        }
        let which = dice.below(self.twins.len());
        let range = dice.range(self.twins[which].bytes.len());
        match choice {
            0..3 => drop(self.twins.swap_remove(which)),
            3..22 => self.write(dice, which, range)?,
            22..26 => self.copy(dice, which, range)?,
            26..32 => self.reshape(dice, which, range)?,
            32..34 => self.read(dice, which, range)?,
            34..37 => self.manager.hand_in().map(drop)?,
            37 => self.tend(dice)?,
            38 => {
                self.picture.salt = self.noise.u32(..);
                self.manager.engine().set_constants(&self.picture.salt);
            }
            _ => self.draw(dice, which, range)?,
        }
        Ok(())
    }

    fn create(&mut self, dice: &mut Dice) -> Result<()> {
        let pools =
            [Pool::DeviceLocal, Pool::DeviceLocal, Pool::HostVisible, Pool::Managed, Pool::Readback, Pool::System];
        let (pool, usage) =
            (dice.pick(&pools), dice.pick(&[Usage::all(), Usage::VERTEX, Usage::VERTEX | Usage::UNIFORM]));
        let pinned = dice.one_in(8) && !matches!(pool, Pool::Managed | Pool::System);
        let mut desc = BufferDesc::new(usage).pool(pool);
        desc = if pinned { desc.pinned() } else { desc };
        desc = if dice.one_in(4) { desc.readable() } else { desc };
        let size = dice.pick(&[0, 3, 48, 515, 1024, 1024, 4099, 20_000, 90_000]);
        let (how, mut data) = (dice.below(3), self.data(dice, size));
        let buffer = match how {
            0 => self.manager.create_with(&desc, &data)?,
            1 => self.loader.load(&desc, &data)?,
            _ => self.manager.create(&desc, size as u64).inspect(|_| data.fill(0))?,
        };
        self.twins.push(Twin { buffer, bytes: known(&data), usage, pool, pinned, lent: None });
        Ok(())
    }

    fn write(&mut self, dice: &mut Dice, which: usize, range: Range<usize>) -> Result<()> {
        let mut data = self.data(dice, range.len());
        let (manager, twin) = (&mut *self.manager, &mut self.twins[which]);
        let (target, offset) = (slice(&twin.buffer, &range), range.start as u64);
        match (dice.below(12), twin.lent) {
            _ if self.misordered => self.delayed.push((twin.buffer.id(), offset, data.clone())),
            // SAFETY: the buffer is lent, and no call is running.
            (4.., Some(mut bytes)) => (unsafe { bytes.as_mut() })[range.clone()].copy_from_slice(&data),
            (0, _) => {
                let half = data.len() / 2;
                assert!(manager.write_with(target, |writer| writer.extend(&data[..half]))?);
                data[half..].fill(0);
            }
            (1, _) => {
                let value = dice.pick(&[0, 0, 7]);
                manager.fill(target, value)?;
                data.fill(value);
            }
            (2, _) if dice.one_in(3) => {
                let bytes = manager.edit(target)?;
                compare(bytes, &twin.bytes[range.clone()]);
                bytes.copy_from_slice(&data);
            }
            (3, None)
                if !self.faulty
                    && twin.pool != Pool::System
                    && !range.is_empty()
                    && (range.start | range.end).is_multiple_of(4) =>
            {
                let device = manager.device_info().device.clone();
                // SAFETY: the manager gives a command buffer outside a pass, and the range is whole words.
                manager.on_device([Access::Write(target)], |_, commands, [to]| unsafe {
                    device.cmd_fill_buffer(commands, to.buffer, to.offset, to.size, u32::from_ne_bytes([data[0]; 4]));
                })?;
                data = vec![data[0]; data.len()];
            }
            _ => manager.write(&twin.buffer, offset, &data)?,
        }
        twin.bytes[range].copy_from_slice(&known(&data));
        Ok(())
    }

    fn copy(&mut self, dice: &mut Dice, to: usize, range: Range<usize>) -> Result<()> {
        let from = dice.below(self.twins.len());
        let len = range.len().min(self.twins[from].bytes.len());
        let start = dice.range(self.twins[from].bytes.len() - len).start;
        let (source, range) = (start..start + len, range.start..range.start + len);
        if from != to || source.end <= range.start || range.end <= source.start {
            self.manager.copy(slice(&self.twins[from].buffer, &source), &self.twins[to].buffer, range.start as u64)?;
            let bytes = self.twins[from].bytes[source].to_vec();
            self.twins[to].bytes[range].copy_from_slice(&bytes);
        }
        Ok(())
    }

    fn reshape(&mut self, dice: &mut Dice, which: usize, range: Range<usize>) -> Result<()> {
        let (manager, twin) = (&mut *self.manager, &mut self.twins[which]);
        match dice.below(6) {
            _ if twin.lent.is_some() => {
                manager.take_back(&twin.buffer)?;
                twin.lent = None;
            }
            0 if !twin.pinned => twin.lent = Some(manager.lend(&twin.buffer)?),
            1 if !twin.pinned && !self.misordered => {
                let size = dice.pick(&[0, 100, 1000, 30_000]) + range.start % 7;
                manager.resize(&twin.buffer, size as u64)?;
                twin.bytes.resize(size, Some(0));
            }
            2 => manager.preload(&twin.buffer)?,
            3 => {
                manager.discard(&twin.buffer)?;
                twin.bytes.fill(None);
                self.write(dice, which, 0..range.end.max(self.twins[which].bytes.len().min(500)))?;
            }
            _ => self.write(dice, which, 0..self.twins[which].bytes.len())?,
        }
        Ok(())
    }

    fn read(&mut self, dice: &mut Dice, which: usize, range: Range<usize>) -> Result<()> {
        let twin = &self.twins[which];
        match dice.below(3) {
            _ if self.misordered => {}
            0 => {
                let mut bytes = vec![0xee; range.len()];
                self.manager.read(&twin.buffer, range.start as u64, &mut bytes)?;
                compare(&bytes, &twin.bytes[range]);
            }
            1 => self.tickets.push((self.manager.read_later(slice(&twin.buffer, &range))?, twin.bytes[range].to_vec())),
            _ => self.redeem()?,
        }
        Ok(())
    }

    fn redeem(&mut self) -> Result<()> {
        if let Some((ticket, expected)) = self.tickets.pop() {
            let mut bytes = vec![0xee; expected.len()];
            self.manager.redeem(&ticket, &mut bytes)?;
            compare(&bytes, &expected);
        }
        Ok(())
    }

    fn tend(&mut self, dice: &mut Dice) -> Result<()> {
        match dice.below(6) {
            0 | 1 => self.manager.evict_managed(),
            2 => self.manager.trim()?,
            3 => (0..20).try_for_each(|_| self.manager.hand_in().map(drop))?,
            4 if !self.faulty && !self.misordered => self.picture.check(self.manager),
            _ => self.loader = self.manager.loader(),
        }
        Ok(())
    }

    fn draw(&mut self, dice: &mut Dice, which: usize, range: Range<usize>) -> Result<()> {
        let (inputs, program) = self.programs[dice.pick(&[0, 0, 0, 1, 2])];
        let (component, width, count, stride, offset) = dice.pick(&[
            (Component::U32, 4, 4, 16, 0),
            (Component::U32, 4, 4, 16, 0),
            (Component::U32, 4, 2, 12, 4),
            (Component::U8, 1, 3, 5, 1),
            (Component::U16, 2, 3, 3, 0),
            (Component::U16, 2, 2, 0, 2),
        ]);
        let mut stream = (
            slice(&self.twins[which].buffer, &(range.start..self.twins[which].bytes.len())),
            self.twins[which].bytes[range.start..].to_vec(),
        );
        if dice.one_in(12) {
            let data = self.data(dice, range.len());
            stream = (self.manager.transient(Usage::VERTEX, &data)?, known(&data));
        }
        let other = &self.twins[dice.below(self.twins.len())];
        let at = dice.range(other.bytes.len()).start;
        let (divisor, first_instance) = (dice.pick(&[1, 1, 2]), dice.below(2) as u32);
        let instances = first_instance..first_instance + if inputs.second { 3 } else { 1 };
        let first = [Attribute::new(0, Format::integer(component, count as u8), offset as u32)];
        let second = [Attribute::new(1, Format::integer(Component::U32, 1), 0)];
        let streams = [Stream::vertices(stride as u32, &first), Stream { stride: 4, divisor, attributes: &second }];
        let layout = self.manager.layout(&streams[..1 + usize::from(inputs.second)])?;
        let (slices, uniforms) = ([stream.0, other.buffer.slice(at as u64..)], [slice(&other.buffer, &(at..at + 16))]);
        if inputs.uniform && !(other.usage.contains(Usage::UNIFORM) && at + 16 <= other.bytes.len()) {
            return Ok(());
        }
        let draw = Draw::new(program, &layout, &slices).topology(Topology::Points).instances(instances.clone());
        let draw = draw.uniforms(&uniforms[..usize::from(inputs.uniform)]);

        let indexer = &self.twins[dice.below(self.twins.len())];
        let (draw, vertices): (_, Vec<_>) = if indexer.usage.contains(Usage::INDEX) && dice.one_in(2) {
            let kind = dice.pick(&[IndexType::U8, IndexType::U16, IndexType::U32]);
            let (bytes, size) = (dice.range(indexer.bytes.len().min(3000)), kind.size() as usize);
            let (used, base, restart) =
                (bytes.start / size..bytes.end / size, dice.pick(&[0, 0, 3, -1]), dice.one_in(3));
            let indices = indexer.bytes[used.start * size..used.end * size].chunks(size).map(number);
            let Some(indices) = indices.collect::<Option<Vec<_>>>() else { return Ok(()) };
            let indices = indices.into_iter().filter(|index| !restart || *index != u32::MAX >> (32 - 8 * size));
            let draw = draw
                .indexed(&indexer.buffer, kind, used.start as u32..used.end as u32)
                .base_vertex(base)
                .restart(restart);
            (draw, indices.map(|index| i64::from(index) + i64::from(base)).collect())
        } else {
            let first = dice.pick(&[0, 0, 2, 9]);
            let end = (range.len() / stride.max(4)).min(if range.len() > 70_000 { 6000 } else { 300 }).max(first);
            (draw.vertices(first as u32..end as u32), (first as i64..end as i64).collect())
        };

        // The outer `None` is a fetch out of range; the inner, bytes that a discard left open.
        let word =
            |bytes: &Bytes, at: i64, width: usize| Some(number(bytes.get(usize::try_from(at).ok()?..)?.get(..width)?));
        let inputs_of = |instance: u32, vertex: i64| {
            let start = if stride == 0 { 0 } else { usize::try_from(vertex).ok()? * stride } + offset;
            let component = |n: usize| {
                if n < count {
                    word(&stream.1, (start + n * width) as i64, width)
                } else {
                    Some(Some(u32::from(n == 3)))
                }
            };
            let element = instances.start + (instance - instances.start) / divisor;
            let second = inputs.second.then(|| word(&other.bytes, at as i64 + i64::from(element) * 4, 4));
            let uniform = (0..4).filter(|_| inputs.uniform).map(|n| word(&other.bytes, at as i64 + n * 4, 4));
            let index = inputs.vertex_index.then_some(Some(Some(vertex as u32)));
            (0..4).map(component).chain(second).chain(uniform).chain(index).collect::<Option<Vec<_>>>()
        };
        let points = instances.clone().flat_map(|instance| vertices.iter().map(move |vertex| (instance, *vertex)));
        let points: Option<Vec<_>> = points.map(|(instance, vertex)| inputs_of(instance, vertex)).collect();
        if points.iter().flatten().flatten().any(Option::is_none) {
            return Ok(());
        }
        match (self.manager.draw(&draw), points) {
            (Ok(()), Some(points)) => {
                points.into_iter().for_each(|words| self.picture.plot(words.into_iter().flatten()))
            }
            (Ok(()), None) => panic!("a draw that fetches out of range was accepted"),
            (Err(Error::VertexOutOfRange { .. } | Error::TooLarge { .. }), None) => {}
            // With no stride any index is in range, but the device still has a limit.
            (Err(Error::TooLarge { .. }), _) if stride == 0 => {}
            (Err(error), _) => return Err(error),
        }
        for (buffer, offset, data) in self.delayed.drain(..) {
            self.manager.write(buffer, offset, &data).ok();
        }
        Ok(())
    }
}
