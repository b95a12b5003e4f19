//! The eight workloads, written once for every interface, and checked for what their draws fetch.

use stevedore::Program;
use stevedore::host::Headless;
use stevedore_testkit::probe::Picture;

use super::apis::Api;
use super::{end_frame, measure, probed, timed};
use crate::harness::{Options, changes_state, next_state};
use crate::work::*;

pub type Frame<'a, A> = Box<dyn FnMut(&mut A, usize) + 'a>;

pub fn run<A: Api>(options: &Options) {
    for case in A::WORKLOADS.iter().filter_map(|workload| options.case(workload, A::IDIOM)) {
        let writes = Writes::of(case.workload);
        if !changes_state() {
            check::<A>(case.workload, &writes);
        }
        let mut api = A::new(timed());
        let frame = prepare(&mut api, case.workload, &writes);
        measure(&case, &mut api, frame);
    }
}

#[inline]
fn draw<A: Api>(api: &mut A, vertices: &A::Vertices, indices: &A::Indices, offset: usize) {
    if let Some(value) = next_state() {
        api.manager().engine().set_constants(&value);
    }
    api.draw(vertices, indices, offset);
}

/// Makes what the workload starts with, and returns its frame.
pub fn prepare<'a, A: Api + 'a>(api: &mut A, workload: &str, writes: &'a Writes) -> Frame<'a, A> {
    let indices = api.indices();
    match workload {
        "load" => {
            let mut buffers = Vec::new();
            Box::new(move |api, _| {
                buffers.extend(writes.iter().map(|data| api.vertices(data, false)));
                buffers.iter().for_each(|buffer| draw(api, buffer, &indices, 0));
                buffers.drain(..).for_each(|buffer| api.destroy(buffer));
            })
        }
        "static" => {
            let meshes = Vec::from_iter(writes.iter().map(|data| (api.vertices(data, false), api.indices())));
            Box::new(move |api, _| meshes.iter().for_each(|(vertices, indices)| draw(api, vertices, indices, 0)))
        }
        "discard" => {
            let mut buffer = api.vertices(&source(KIB), true);
            Box::new(move |api, _| {
                for data in writes.iter() {
                    api.restart(&mut buffer, KIB, data);
                    draw(api, &buffer, &indices, 0);
                }
            })
        }
        "append" => {
            let (mut buffer, mut cursor) = (api.vertices(&source(APPEND_BUFFER), true), Cursor::default());
            Box::new(move |api, _| {
                for data in writes.iter() {
                    let offset = cursor.advance(data.len());
                    if offset == 0 {
                        api.restart(&mut buffer, APPEND_BUFFER, data)
                    } else {
                        api.write(&mut buffer, offset, data)
                    }
                    draw(api, &buffer, &indices, offset);
                }
            })
        }
        "scatter" => {
            let (initial, places) = (source(SCATTER_BUFFERS * SCATTER_BUFFER), ScatterPlaces::generate());
            let mut buffers = Vec::from_iter(initial.chunks(SCATTER_BUFFER).map(|data| api.vertices(data, false)));
            Box::new(move |api, frame| {
                places
                    .frame(frame)
                    .iter()
                    .zip(writes.iter())
                    .for_each(|(&(n, offset), data)| api.write(&mut buffers[n], offset, data));
                buffers.iter().for_each(|buffer| draw(api, buffer, &indices, 0));
            })
        }
        "patch" => {
            let (mut buffer, offsets) = (api.vertices(&source(BIG_BUFFER), false), patch_offsets(writes.iter().len()));
            Box::new(move |api, _| {
                for (data, &offset) in writes.iter().zip(&offsets) {
                    api.write(&mut buffer, offset, data);
                    draw(api, &buffer, &indices, offset);
                }
            })
        }
        "bulk" => {
            let mut buffers = Vec::from_iter(writes.iter().map(|data| api.vertices(data, false)));
            Box::new(move |api, _| {
                buffers.iter_mut().zip(writes.iter()).for_each(|(buffer, data)| api.write(buffer, 0, data));
                buffers.iter().for_each(|buffer| draw(api, buffer, &indices, 0));
            })
        }
        _ => {
            let mut result = vec![1; READBACK_BYTES];
            let (original, copy) = (api.vertices(&writes.bytes, false), api.vertices(&result, false));
            Box::new(move |api, _| api.copy_and_read(&original, &copy, &mut result))
        }
    }
}

/// Later points cover earlier ones, so the last frame is also compared as it goes.
fn check<A: Api>(workload: &str, writes: &Writes) {
    let mut api = Mirrored::<A>::new(probed());
    let mut frame = prepare(&mut api, workload, writes);
    for number in 0..4 {
        api.often = number == 3;
        frame(&mut api, number);
        end_frame(api.manager());
    }
    api.picture.check(api.api.manager());
}

/// An interface, beside a copy of each buffer and the picture that its draws should make.
struct Mirrored<A> {
    api: A,
    picture: Picture,
    draws: usize,
    often: bool,
}

impl<A: Api> Api for Mirrored<A> {
    type Vertices = (A::Vertices, Vec<u8>);
    type Indices = A::Indices;

    fn new(opened: (Headless, Program)) -> Self {
        Self { api: A::new(opened), picture: Picture::default(), draws: 0, often: false }
    }

    fn manager(&mut self) -> &mut Headless {
        self.api.manager()
    }

    fn vertices(&mut self, bytes: &[u8], dynamic: bool) -> Self::Vertices {
        (self.api.vertices(bytes, dynamic), bytes.to_vec())
    }

    fn indices(&mut self) -> A::Indices {
        self.api.indices()
    }

    fn write(&mut self, (buffer, mirror): &mut Self::Vertices, offset: usize, bytes: &[u8]) {
        mirror[offset..][..bytes.len()].copy_from_slice(bytes);
        self.api.write(buffer, offset, bytes);
    }

    fn restart(&mut self, (buffer, mirror): &mut Self::Vertices, size: usize, bytes: &[u8]) {
        mirror[..bytes.len()].copy_from_slice(bytes);
        self.api.restart(buffer, size, bytes);
    }

    fn draw(&mut self, (buffer, mirror): &Self::Vertices, indices: &A::Indices, offset: usize) {
        self.api.draw(buffer, indices, offset);
        self.picture.plot_bytes(&mirror[offset..][..3 * VERTEX]);
        self.draws += 1;
        if self.often && self.draws.is_multiple_of(500) {
            self.picture.check(self.api.manager());
        }
    }

    fn destroy(&mut self, (buffer, _): Self::Vertices) {
        self.api.destroy(buffer);
    }

    fn copy_and_read(&mut self, from: &Self::Vertices, to: &Self::Vertices, out: &mut [u8]) {
        self.api.copy_and_read(&from.0, &to.0, out);
        assert!(out == from.1, "the bytes that were read back are wrong");
    }
}
