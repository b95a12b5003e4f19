//! Loaders, forks, and the order of drops.

use std::sync::atomic::{AtomicBool, Ordering};

use parking_lot::Mutex;
use stevedore::ash::{prelude::VkResult, vk};
use stevedore::host::Profile;
use stevedore::*;
use stevedore_testkit::probe::Probe;
use stevedore_testkit::{in_each_profile, noise};

use crate::{KIB, MIB, contents, filled, idle, vertices};

const fn sendable<T: Send>() {}
const _: () = sendable::<(host::Headless, Loader, Ticket, d3d9::VertexBuffer, stage3d::IndexBuffer3D)>();

#[test]
fn a_buffer_can_be_dropped_on_any_thread() {
    in_each_profile(|mut manager, _| {
        let buffer = filled(&mut manager, &[0; 16]);
        let id = buffer.id();
        std::thread::spawn(move || drop(buffer)).join().unwrap();
        assert!(matches!(manager.size(id), Err(Error::StaleBuffer { .. })));
    });
}

#[test]
fn loaded_buffers_draw_at_once_and_become_ready() {
    in_each_profile(|mut manager, profile| {
        let (mut probe, mut loader) = (Probe::new(&mut manager), manager.loader());
        let load = move || {
            [480, 20 * MIB].map(|size| loader.load(&vertices(Pool::DeviceLocal), &noise(size as u64, size)).unwrap())
        };
        let [small, large] = std::thread::spawn(load).join().unwrap();
        // The large one has gone through the transfer queue, with no work for the manager.
        assert_eq!(
            [&small, &large].map(|buffer| manager.is_ready(buffer).unwrap()),
            [profile != Profile::Discrete, true]
        );
        probe.draw(&mut manager, &small, &noise(480, 480));
        probe.draw(&mut manager, large.slice(19 * MIB as u64..), &noise(20 * MIB as u64, 20 * MIB)[19 * MIB..][..480]);
        idle(&mut manager, 2);
        assert!(manager.is_ready(&small).unwrap() && manager.counters().bytes_copied <= 480);
        assert_eq!(contents(&mut manager, &small), noise(480, 480));
        probe.picture.check(&mut manager);
    });
}

#[test]
fn compaction_runs_while_other_threads_create_and_drop() {
    in_each_profile(|mut manager, _| {
        let (mut probe, stop, kept) = (Probe::new(&mut manager), AtomicBool::new(false), Mutex::new(Vec::new()));
        std::thread::scope(|scope| {
            for (thread, mut loader) in [(0, manager.loader()), (1, manager.loader())] {
                let (stop, kept) = (&stop, &kept);
                scope.spawn(move || {
                    for seed in (thread..).step_by(2).take_while(|_| !stop.load(Ordering::Relaxed)) {
                        let buffer = loader.load(&vertices(Pool::DeviceLocal), &noise(seed, 70 * KIB)).unwrap();
                        kept.lock().extend((seed % 20 < 2).then_some((seed, buffer)));
                        std::thread::sleep(std::time::Duration::from_micros(200));
                    }
                });
            }
            while manager.counters().moves < 30 && kept.lock().len() < 3000 {
                kept.lock()
                    .iter()
                    .rev()
                    .step_by(7)
                    .for_each(|(seed, buffer)| probe.draw(&mut manager, buffer, &noise(*seed, 16)));
                manager.hand_in().unwrap();
            }
            stop.store(true, Ordering::Relaxed);
        });
        assert!(manager.counters().moves >= 30);
        assert!(kept.lock().iter().all(|(seed, buffer)| contents(&mut manager, buffer) == noise(*seed, 70 * KIB)));
        probe.picture.check(&mut manager);
    });
}

#[test]
fn buffers_and_loaders_may_outlive_their_manager() {
    in_each_profile(|mut manager, _| {
        let (mut loader, desc) = (manager.loader(), vertices(Pool::DeviceLocal));
        let survivors = [filled(&mut manager, &[1; 64]), loader.load(&desc, &vec![0u8; MIB]).unwrap()];
        drop(manager);
        assert_eq!(loader.load(&desc, &[0u8]).map(drop), Err(Error::ManagerDropped));
        drop(survivors);
    });
}

/// A primary command buffer of a thread's own, with the canvas's pass open in it.
struct OwnCommands<'a, 'b>(vk::CommandBuffer, &'a Mutex<&'b mut host::Canvas>);

// SAFETY: the test opens the pass before the recorder is made, and the pipelines are the canvas's.
unsafe impl Pass for OwnCommands<'_, '_> {
    fn commands(&mut self, _: Scope) -> VkResult<vk::CommandBuffer> {
        Ok(self.0)
    }

    fn pipeline(&mut self, program: u64, input: &InputState) -> VkResult<vk::Pipeline> {
        Renderer::pipeline(*self.1.lock(), program, input)
    }
}

/// Submits the threads' command buffers inside the next batch.
struct Forking {
    frames: host::Headless,
    recorded: Vec<vk::CommandBuffer>,
    finished: u64,
}

// SAFETY: the test draws only in forks.
unsafe impl Pass for Forking {
    fn commands(&mut self, _: Scope) -> VkResult<vk::CommandBuffer> {
        Err(vk::Result::ERROR_UNKNOWN)
    }

    fn pipeline(&mut self, _: u64, _: &InputState) -> VkResult<vk::Pipeline> {
        Err(vk::Result::ERROR_UNKNOWN)
    }
}

// SAFETY: each batch has finished by the time that `submit` returns.
unsafe impl Engine for Forking {
    fn submit(&mut self, batch: Batch) -> VkResult<()> {
        let (gpu, commands) =
            (self.frames.engine().gpu().clone(), Vec::from_iter(batch.around(self.recorded.drain(..))));
        self.finished = batch.serial;
        // SAFETY: the command buffers are complete.
        unsafe {
            gpu.info().device.queue_submit(
                gpu.queue(),
                &[vk::SubmitInfo::default().command_buffers(&commands)],
                vk::Fence::null(),
            )?;
            gpu.info().device.queue_wait_idle(gpu.queue())
        }
    }

    fn completed(&mut self) -> VkResult<u64> {
        Ok(self.finished)
    }

    fn wait(&mut self, _: u64) -> VkResult<()> {
        Ok(())
    }
}

#[test]
fn forked_recorders_see_the_bytes_of_their_fork() {
    in_each_profile(|mut frames, _| {
        let (mut probe, info) = (Probe::new(&mut frames), frames.device_info().clone());
        let (device, engine) = (&info.device, Forking { frames, recorded: Vec::new(), finished: 0 });
        // SAFETY: the engine owns the device. Each thread has its own pool, which is destroyed once the queue is idle.
        unsafe {
            let mut manager = Manager::new(info.clone(), Config::default(), engine).unwrap();
            let (buffer, mut pools) =
                (manager.create_with(&vertices(Pool::DeviceLocal), &noise(0, 3200)).unwrap(), Vec::new());
            let mut bytes = noise(0, 3200);
            for round in 1..3 {
                let canvas: *mut host::Canvas = &mut **manager.engine().frames.engine();
                let (canvas, streams) = (Mutex::new(&mut *canvas), [buffer.slice(..)]);
                let recorded = manager.fork(|fork| {
                    let record = |half: u32| {
                        let pool = device
                            .create_command_pool(
                                &vk::CommandPoolCreateInfo::default().queue_family_index(info.queue_family),
                                None,
                            )
                            .unwrap();
                        let commands = device
                            .allocate_command_buffers(
                                &vk::CommandBufferAllocateInfo::default().command_pool(pool).command_buffer_count(1),
                            )
                            .unwrap()[0];
                        device.begin_command_buffer(commands, &Default::default()).unwrap();
                        canvas.lock().begin_pass(commands, true);
                        let mut recorder = fork.recorder(OwnCommands(commands, &canvas));
                        (half * 25..half * 25 + 25)
                            .for_each(|n| recorder.draw(&probe.points(&streams).vertices(n * 4..n * 4 + 4)).unwrap());
                        drop(recorder);
                        canvas.lock().end_pass(commands);
                        device.end_command_buffer(commands).unwrap();
                        (pool, commands)
                    };
                    std::thread::scope(|scope| {
                        [0, 1].map(|half| scope.spawn(move || record(half))).map(|thread| thread.join().unwrap())
                    })
                });
                pools.extend(recorded.map(|(pool, _)| pool));
                manager.engine().recorded.extend(recorded.map(|(_, commands)| commands));
                probe.picture.plot_bytes(&bytes);
                bytes[1000..2008].copy_from_slice(&noise(round, 1008));
                manager.write(&buffer, 1000, &bytes[1000..2008]).unwrap();
            }
            manager.hand_in().unwrap();
            assert_eq!(manager.counters().draws, 100);
            probe.picture.check(&mut manager.engine().frames);
            pools.into_iter().for_each(|pool| device.destroy_command_pool(pool, None));
        }
    });
}
