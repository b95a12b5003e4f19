//! Collects the validation layer's errors.

use std::ffi::c_void;
use std::sync::Arc;

use ash::vk;
use parking_lot::Mutex;

/// A broken frame can raise thousands; the first ones say why.
const MOST_KEPT: usize = 100;

/// The errors that the layer has raised. A clone outlives the device, and so also sees the leaks found at its end.
#[derive(Clone, Debug, Default)]
pub struct Validation(Arc<Mutex<Vec<String>>>);

impl Validation {
    /// Returns the errors so far, and forgets them.
    pub fn take_errors(&self) -> Vec<String> {
        std::mem::take(&mut self.0.lock())
    }

    #[cfg(feature = "profiles")]
    pub(super) fn raise(&self, message: String) {
        push(&self.0, message);
    }

    /// `self`, or a clone, must outlive the messenger.
    pub(super) fn messenger(&self) -> vk::DebugUtilsMessengerCreateInfoEXT<'static> {
        vk::DebugUtilsMessengerCreateInfoEXT::default()
            .message_severity(vk::DebugUtilsMessageSeverityFlagsEXT::ERROR)
            .message_type(vk::DebugUtilsMessageTypeFlagsEXT::VALIDATION)
            .pfn_user_callback(Some(collect))
            .user_data(Arc::as_ptr(&self.0).cast_mut().cast())
    }
}

fn push(errors: &Mutex<Vec<String>>, message: String) {
    let mut errors = errors.lock();
    if errors.len() < MOST_KEPT {
        errors.push(message);
    }
}

unsafe extern "system" fn collect(
    _: vk::DebugUtilsMessageSeverityFlagsEXT,
    _: vk::DebugUtilsMessageTypeFlagsEXT,
    data: *const vk::DebugUtilsMessengerCallbackDataEXT,
    errors: *mut c_void,
) -> vk::Bool32 {
    // SAFETY: the layer passes valid data, and the pointer that `messenger` gave it.
    let (message, errors) = unsafe { ((*data).message_as_c_str(), &*errors.cast()) };
    push(errors, message.unwrap_or_default().to_string_lossy().into_owned());
    vk::FALSE
}
