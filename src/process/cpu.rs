//! Vertex processing on the host, sixteen vertices at a time.

use std::marker::PhantomData;
use std::mem::MaybeUninit;

use glam::Vec4;
use pulp::Simd;
use rayon::prelude::*;

use super::job::{Coordinates, Input, Job, Settings, flag};
use super::lanes::{LANES, Lanes, Vector, each, inlined, lanes};
use super::{ClipStatus, MOST_STREAMS};
use crate::{Component, Format};

/// Vertices that one pass takes, so that its elements find them in the first-level cache.
const BLOCK: usize = 128;
/// Vertices that one thread takes at a time: with only positions to compute, and with more. A job of two such shares
/// is not worth waking another thread for.
const SHARES: [usize; 2] = [16_384, 1024];
const COLOR: u32 = Format::normalized(Component::Bgra8, 4).code();

/// Bytes that may be uninitialised where the job keeps none of them.
pub(super) type Destination = [MaybeUninit<u8>];

/// `streams` start at the first vertex. `codes` has a word a vertex, or is empty if nothing is clipped.
pub(super) fn run(
    job: &Job,
    streams: &[&[u8]; MOST_STREAMS],
    out: &mut Destination,
    codes: &mut Destination,
) -> ClipStatus {
    let stride = job.settings.stride as usize;
    let each_share = SHARES[usize::from(job.settings.is_shaded())];
    let share = |first: usize, out: &mut Destination, codes: &mut Destination| {
        pulp::Arch::new().dispatch(Share { job, streams, first, out, codes })
    };
    let Some(pool) = (out.len() > 2 * each_share * stride).then(crate::memory::workers).flatten() else {
        return share(0, out, codes);
    };
    let shares = out.par_chunks_mut(each_share * stride).enumerate();
    pool.install(|| match codes {
        [] => shares.map(|(n, out)| share(n * each_share, out, &mut [])).reduce(ClipStatus::default, ClipStatus::join),
        _ => {
            let shares = shares.zip(codes.par_chunks_mut(each_share * 4));
            shares
                .map(|((n, out), codes)| share(n * each_share, out, codes))
                .reduce(ClipStatus::default, ClipStatus::join)
        }
    })
}

/// Vertices from `first` on, for one thread.
struct Share<'a> {
    job: &'a Job,
    streams: &'a [&'a [u8]; MOST_STREAMS],
    first: usize,
    out: &'a mut Destination,
    codes: &'a mut Destination,
}

impl pulp::WithSimd for Share<'_> {
    type Output = ClipStatus;

    #[inline(always)]
    fn with_simd<S: Simd>(self, _: S) -> ClipStatus {
        if self.job.settings.is_shaded() { run_share::<S, true>(self) } else { run_share::<S, false>(self) }
    }
}

/// Without `SHADED`, positions are all that needs arithmetic, and that loop is compiled apart from the rest.
#[inline(always)]
fn run_share<S: Simd, const SHADED: bool>(Share { job, streams, first, out, codes }: Share) -> ClipStatus {
    let (settings, stride) = (&job.settings, job.settings.stride as usize);
    let (mut union, mut intersection) = ([0; LANES], [u32::MAX; LANES]);
    // Bytes that need no arithmetic are copied a block at a time, apart from the lanes.
    let copies_color = [0, 1].map(|n| settings.copies_color(n));
    for (block, out) in out.chunks_mut(BLOCK * stride).enumerate() {
        for (group, out) in out.chunks_mut(LANES * stride).enumerate() {
            let (at, live) =
                (block * BLOCK + group * LANES, if out.len() == LANES * stride { LANES } else { out.len() / stride });
            let found = Group::<S> { job, streams, first: first + at, live, out, simd: PhantomData }
                .process::<SHADED>(copies_color);
            if !codes.is_empty() {
                let bytes: &[u8] = bytemuck::cast_slice(&found);
                match codes.get_mut(at * 4..(at + LANES) * 4) {
                    Some(whole) => whole.write_copy_of_slice(bytes),
                    None => codes[at * 4..].write_copy_of_slice(&bytes[..live * 4]),
                };
                union = each(
                    0,
                    #[inline(always)]
                    |lane| union[lane] | found[lane],
                );
                intersection = each(
                    0,
                    #[inline(always)]
                    |lane| intersection[lane] & found[lane],
                );
            }
        }
        let mut copy = |input: &Input, offset: u32, words: u32| {
            let from = &streams[input.stream as usize]
                [input.offset as usize + (first + block * BLOCK) * input.stride as usize..];
            let copy = [copy_words::<4>, copy_words::<8>, copy_words::<12>, copy_words::<16>][words as usize - 1];
            copy(from, input.stride as usize, out, stride, offset as usize);
        };
        (0..2).filter(|n| copies_color[*n]).for_each(|n| copy(&settings.colors[n], settings.color_offsets[n], 1));
        settings
            .coordinates()
            .iter()
            .filter(|set| set.is_copy())
            .for_each(|set| copy(&set.input, set.offset, set.count));
    }
    let lanes = union.into_iter().zip(intersection).map(|(union, intersection)| ClipStatus { union, intersection });
    lanes.fold(ClipStatus::default(), ClipStatus::join)
}

fn copy_words<const BYTES: usize>(
    from: &[u8],
    from_stride: usize,
    out: &mut Destination,
    stride: usize,
    offset: usize,
) {
    let count = out.len() / stride;
    assert!(offset + BYTES <= stride && (count - 1) * from_stride + BYTES <= from.len());
    let (from, to) = (from.as_ptr(), out[offset..].as_mut_ptr().cast::<u8>());
    for vertex in 0..count {
        // SAFETY: the assertion covers the last vertex on both sides.
        unsafe { to.add(vertex * stride).copy_from_nonoverlapping(from.add(vertex * from_stride), BYTES) };
    }
}

/// For the vertices at the end of a stream, where sixteen bytes may not be there to read.
#[inline(never)]
fn last_rows(bytes: &[u8], stride: usize, live: usize, size: usize) -> [Vec4; LANES] {
    let mut rows = [Vec4::ZERO; LANES];
    for (lane, row) in rows[..live].iter_mut().enumerate() {
        match bytes[lane * stride..].first_chunk::<16>() {
            Some(whole) => *row = bytemuck::pod_read_unaligned(whole),
            None => bytemuck::bytes_of_mut(row)[..size].copy_from_slice(&bytes[lane * stride..][..size]),
        }
    }
    let last = rows[live - 1];
    rows[live..].fill(last);
    rows
}

#[inline(never)]
fn write_words(out: &mut Destination, stride: usize, words: &[u32], mask: u32) {
    let out = out[..(words.len() - 1) * stride + 4].as_mut_ptr();
    for (lane, word) in words.iter().enumerate() {
        // SAFETY: the slice reaches the last word, and a job that keeps bytes is given initialised ones.
        unsafe {
            let to = out.add(lane * stride).cast::<u32>();
            to.write_unaligned(if mask == u32::MAX { *word } else { word & mask | to.read_unaligned() & !mask });
        }
    }
}

impl Settings {
    fn is_shaded(&self) -> bool {
        let copies = (0..2).all(|n| self.color_masks[n] == 0 || self.copies_color(n))
            && self.coordinates().iter().all(Coordinates::is_copy);
        !copies || self.has(flag::CAMERA) || self.blends()
    }

    #[inline(always)]
    fn blends(&self) -> bool {
        self.blended > 1 || self.matrix_indices.exists()
    }

    #[inline(always)]
    fn copies_color(&self, n: usize) -> bool {
        let generated = self.has([flag::LIGHT_DIFFUSE, flag::LIGHT_SPECULAR][n]) || (n == 1 && self.fog_mode != 0);
        !generated && self.color_masks[n] == u32::MAX && self.colors[n].format == COLOR
    }
}

impl Coordinates {
    #[inline(always)]
    fn is_copy(&self) -> bool {
        (self.generation | self.transformed) == 0
            && self.input.exists()
            && self.input.format & 15 == Component::F32 as u32
    }
}

/// Up to sixteen vertices. The lanes past `live` repeat the last one.
struct Group<'a, S> {
    simd: PhantomData<S>,
    job: &'a Job,
    streams: &'a [&'a [u8]; MOST_STREAMS],
    first: usize,
    live: usize,
    out: &'a mut Destination,
}

/// In camera space.
#[derive(Clone, Copy)]
struct Surface<S> {
    position: Vector<S, 3>,
    normal: Vector<S, 3>,
}

impl<S: Simd> Group<'_, S> {
    /// The first four words of each lane's attribute. Those past its end are meaningless.
    #[inline(always)]
    fn words(&self, input: &Input) -> Vector<S, 4> {
        let stride = input.stride as usize;
        let bytes = &self.streams[input.stream as usize][input.offset as usize + self.first * stride..];
        if self.live == LANES && (LANES - 1) * stride + 16 <= bytes.len() {
            // SAFETY: the slice reaches the last lane's sixteen bytes.
            return Vector::from_rows(
                #[inline(always)]
                |lane| unsafe { bytes.as_ptr().add(lane * stride).cast::<Vec4>().read_unaligned() },
            );
        }
        let rows = last_rows(bytes, stride, self.live, input.size() as usize);
        Vector::from_rows(
            #[inline(always)]
            |lane| rows[lane],
        )
    }

    /// Missing components are 0, 0, 0, 1; a missing input is all zeros.
    #[inline(always)]
    fn read<const N: usize>(&self, input: &Input) -> Vector<S, N> {
        if input.format == COLOR {
            let words = self.words(input).0[0];
            let channel = inlined(
                #[inline(always)]
                |n: usize| {
                    lanes!(|at| (words.0[at].to_bits() >> [16, 8, 0, 24][n] & 255) as i32 as f32) * (1.0 / 255.0)
                },
            );
            return Vector(each(Lanes::ZERO, channel));
        }
        let floats = input.format & 15 == Component::F32 as u32;
        let words = if floats { self.words(input) } else { Vector::ZERO };
        Vector(each(
            Lanes::ZERO,
            #[inline(always)]
            |n| match (n < input.count(), floats) {
                (true, true) => words.0[n],
                (true, false) => self.decode(input, n),
                _ => Lanes::from(f32::from(n == 3 && input.exists())),
            },
        ))
    }

    #[inline(never)]
    fn decode(&self, input: &Input, n: usize) -> Lanes<S> {
        let start =
            |lane: usize| input.offset as usize + (self.first + lane.min(self.live - 1)) * input.stride as usize;
        lanes!(|at| Format::from_code(input.format).decode(&self.streams[input.stream as usize][start(at)..], n))
    }

    /// Writes the bits in `mask` of a word at `offset` of each live vertex.
    #[inline(always)]
    fn write_word(&mut self, offset: u32, words: [u32; LANES], mask: u32) {
        write_words(&mut self.out[offset as usize..], self.job.settings.stride as usize, &words[..self.live], mask);
    }

    #[inline(always)]
    fn write_positions(&mut self, positions: Vector<S, 4>) {
        let (stride, live) = (self.job.settings.stride as usize, self.live);
        let bytes = self.out[..(live - 1) * stride + 16].as_mut_ptr();
        positions.for_each_row(
            #[inline(always)]
            |lane, row| {
                if lane < live {
                    // SAFETY: the slice reaches the last live lane's position.
                    unsafe { bytes.add(lane * stride).cast::<Vec4>().write_unaligned(row) };
                }
            },
        );
    }

    /// Returns the clip codes.
    #[inline(always)]
    fn process<const SHADED: bool>(mut self, copies_color: [bool; 2]) -> [u32; LANES] {
        let settings = &self.job.settings;
        let (clip, mut surface) = self.transform::<SHADED>();
        if SHADED && settings.has(flag::NORMALIZE) {
            surface.normal = surface.normal.unit();
        }
        let codes = if settings.has(flag::CLIP) {
            clip_codes(settings, clip, Some(surface.position).filter(|_| SHADED))
        } else {
            Lanes::ZERO
        };
        let reciprocal = Lanes::ONE / clip.0[3];
        let screen = (clip.xyz() * reciprocal * settings.viewport_scale + settings.viewport_offset).extend(reciprocal);
        self.write_positions(Vector(each(
            Lanes::ZERO,
            #[inline(always)]
            |n| codes.if_below(1.0, screen.0[n], clip.0[n]),
        )));

        if !SHADED {
            return codes.to_integers();
        }
        let computed = [0, 1].map(|n| settings.color_masks[n] != 0 && !copies_color[n]);
        if computed[0] || computed[1] {
            let colors = self.colors(surface);
            for n in (0..2).filter(|n| computed[*n]) {
                let [r, g, b, a] = each(
                    [0; LANES],
                    #[inline(always)]
                    |channel| (colors[n].0[channel].saturate() * 255.0).to_integers(),
                );
                let packed = each(
                    0,
                    #[inline(always)]
                    |at| a[at] << 24 | r[at] << 16 | g[at] << 8 | b[at],
                );
                self.write_word(settings.color_offsets[n], packed, settings.color_masks[n]);
            }
        }
        for set in settings.coordinates().iter().filter(|set| !set.is_copy()) {
            let value = self.coordinates(set, surface);
            for (offset, component) in (set.offset..).step_by(4).zip(&value.0[..set.count as usize]) {
                self.write_word(offset, bytemuck::cast(component.0), u32::MAX);
            }
        }
        codes.to_integers()
    }

    /// The clip-space position, and the surface if anything needs it.
    #[inline(always)]
    fn transform<const SHADED: bool>(&self) -> (Vector<S, 4>, Surface<S>) {
        let (settings, transforms) = (&self.job.settings, &self.job.transforms);
        let (position, needs_surface) = (self.read::<3>(&settings.position), SHADED && settings.has(flag::CAMERA));
        let normal = if needs_surface { self.read::<3>(&settings.normal) } else { Vector::ZERO };
        let nothing = Surface { position: Vector::ZERO, normal: Vector::ZERO };
        let apply = inlined(
            #[inline(always)]
            |matrix: usize| {
                let transform = &transforms[matrix];
                let surface = match needs_surface {
                    true => Surface {
                        position: position.as_point_through(&transform.to_camera),
                        normal: normal.through(&transform.normal),
                    },
                    false => nothing,
                };
                (position.as_point_through::<4>(&transform.to_clip), surface)
            },
        );
        if !SHADED || !settings.blends() {
            return apply(0);
        }
        let (weights, indices) =
            (self.read::<3>(&settings.weights).extend(Lanes::ZERO), self.read::<4>(&settings.matrix_indices));
        let (mut clip, mut surface, mut remaining) = (Vector::ZERO, nothing, Lanes::ONE);
        for n in 0..settings.blended as usize {
            let weight = if n + 1 == settings.blended as usize { remaining } else { weights.0[n] };
            remaining = remaining - weight;
            let chosen = if settings.matrix_indices.exists() { indices.0[n].to_integers() } else { [n as u32; LANES] };
            // Neighbours mostly share their matrices, so each distinct one is applied to all lanes, and masked.
            for (lane, matrix) in chosen.into_iter().enumerate() {
                if !chosen[..lane].contains(&matrix) {
                    let weight = lanes!(|at| if chosen[at] == matrix { weight.0[at] } else { 0.0 });
                    let part = apply((matrix as usize).min(transforms.len() - 1));
                    clip = clip + part.0 * weight;
                    surface.position = surface.position + part.1.position * weight;
                    surface.normal = surface.normal + part.1.normal * weight;
                }
            }
        }
        (clip, surface)
    }

    #[inline(always)]
    fn colors(&self, surface: Surface<S>) -> [Vector<S, 4>; 2] {
        let settings = &self.job.settings;
        let given = [self.read::<4>(&settings.colors[0]), self.read::<4>(&settings.colors[1])];
        let mut colors = given;
        if settings.has(flag::LIGHT_DIFFUSE | flag::LIGHT_SPECULAR) {
            let material = inlined(
                #[inline(always)]
                |part: usize| match settings.material_sources[part] {
                    0 => Vector::<S, 4>::from(settings.material[part]),
                    color => given[color as usize - 1],
                },
            );
            let [ambient, diffuse, specular] = gather_light(settings, surface);
            if settings.has(flag::LIGHT_DIFFUSE) {
                colors[0] = (material(3).xyz() + material(2).xyz() * ambient + material(0).xyz() * diffuse)
                    .extend(material(0).0[3]);
            }
            if settings.has(flag::LIGHT_SPECULAR) {
                colors[1] = (material(1).xyz() * specular).extend(given[1].0[3]);
            }
        }
        if settings.fog_mode != 0 {
            let position = surface.position;
            let distance =
                if settings.has(flag::RANGE_FOG) { position.dot(position).sqrt() } else { position.0[2].abs() };
            let thickness = distance * settings.fog.z;
            colors[1].0[3] = match settings.fog_mode {
                1 => (thickness * -std::f32::consts::LOG2_E).exp2(),
                2 => (thickness * thickness * -std::f32::consts::LOG2_E).exp2(),
                _ => (Lanes::from(settings.fog.x) - distance) * settings.fog.y,
            };
        }
        colors
    }

    #[inline(always)]
    fn coordinates(&self, set: &Coordinates, surface: Surface<S>) -> Vector<S, 4> {
        let (mut value, count) = match set.generation {
            0 => (self.read::<4>(&set.input), set.input.count()),
            1 => (surface.normal.extend(Lanes::ZERO), 3),
            2 => (surface.position.extend(Lanes::ZERO), 3),
            _ => {
                let eye = toward_eye(&self.job.settings, surface);
                ((surface.normal * (eye.dot(surface.normal) * 2.0) - eye).extend(Lanes::ZERO), 3)
            }
        };
        if set.transformed == 0 {
            return value;
        }
        for n in count..4 {
            value.0[n] = f32::from(n == count).into();
        }
        value.through(&set.matrix)
    }
}

/// As floats, which hold twelve bits exactly and keep all this in one kind of register.
#[inline(always)]
fn clip_codes<S: Simd>(
    settings: &Settings,
    Vector([x, y, z, w]): Vector<S, 4>,
    position: Option<Vector<S, 3>>,
) -> Lanes<S> {
    let negative_w = Lanes::ZERO - w;
    let sides = x.if_below(negative_w, 1.0, 0.0)
        + w.if_below(x, 2.0, 0.0)
        + w.if_below(y, 4.0, 0.0)
        + y.if_below(negative_w, 8.0, 0.0);
    let mut codes = sides + z.if_below(0.0, 16.0, 0.0) + w.if_below(z, 32.0, 0.0);
    let Some(position) = position else { return codes };
    for n in crate::draw::bits(settings.plane_mask) {
        codes = codes + (position.dot(settings.planes[n]) + settings.planes[n].w).if_below(0.0, (64 << n) as f32, 0.0);
    }
    codes
}

#[inline(always)]
fn toward_eye<S: Simd>(settings: &Settings, surface: Surface<S>) -> Vector<S, 3> {
    if settings.has(flag::LOCAL_VIEWER) { Vector::ZERO - surface.position.unit() } else { Vec4::NEG_Z.into() }
}

/// The ambient, diffuse and specular light that reaches each vertex.
#[inline(always)]
fn gather_light<S: Simd>(settings: &Settings, surface: Surface<S>) -> [Vector<S, 3>; 3] {
    let (mut ambient, mut diffuse, mut specular) = (Vector::from(settings.ambient), Vector::ZERO, Vector::ZERO);
    let eye = if settings.has(flag::LIGHT_SPECULAR) { toward_eye(settings, surface) } else { Vector::ZERO };
    for light in &settings.lights[..settings.light_count as usize] {
        let (mut toward, mut strength) = (Vector::from(light.backward), Lanes::ONE);
        if light.backward.w != 3.0 {
            let offset = Vector::<S, 3>::from(light.position) - surface.position;
            let squared = offset.dot(offset).at_least(1e-30);
            let distance = squared.sqrt();
            let fading = distance * light.attenuation.y + squared * light.attenuation.z + light.attenuation.x;
            toward = offset * (Lanes::ONE / distance);
            strength = Lanes::from(light.position.w).if_below(distance, 0.0, Lanes::ONE / fading.at_least(1e-30));
        }
        if light.backward.w == 2.0 {
            strength = strength
                * ((toward.dot(light.backward) - light.cone.x) * light.cone.y).saturate().pow(light.attenuation.w);
        }
        let facing = surface.normal.dot(toward);
        ambient = ambient + Vector::from(light.ambient) * strength;
        diffuse = diffuse + Vector::from(light.diffuse) * (strength * facing.at_least(0.0));
        if settings.has(flag::LIGHT_SPECULAR) {
            let shine = surface.normal.dot((toward + eye).unit()).pow(settings.ambient.w);
            specular = specular + Vector::from(light.specular) * Lanes::ZERO.if_below(facing, strength * shine, 0.0);
        }
    }
    [ambient, diffuse, specular]
}
