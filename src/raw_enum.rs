//! The enums of the dialects, with their original values and names.

/// `$invalid` makes the dialect's error from a cause.
macro_rules! raw_enums {
    ($error:ty, $invalid:expr; $($(#[$doc:meta])* $name:ident { $($variant:ident = $raw:literal $text:literal,)* })*) => {$(
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        #[repr(u32)]
        pub enum $name {
            $(#[doc = concat!("`", $text, "`")] $variant = $raw,)*
        }

        impl $name {
            /// Its original name, less any prefix that all the values share.
            pub fn name(self) -> &'static str {
                match self {
                    $(Self::$variant => $text,)*
                }
            }
        }

        impl TryFrom<u32> for $name {
            type Error = $error;

            #[inline]
            fn try_from(raw: u32) -> Result<Self, $error> {
                match raw {
                    $($raw => Ok(Self::$variant),)*
                    _ => Err($invalid(concat!("the value is no ", stringify!($name)))),
                }
            }
        }

        impl std::str::FromStr for $name {
            type Err = $error;

            fn from_str(name: &str) -> Result<Self, $error> {
                match name {
                    $($text => Ok(Self::$variant),)*
                    _ => Err($invalid(concat!("the name is no ", stringify!($name)))),
                }
            }
        }
    )*};
}
pub(crate) use raw_enums;
