//! Reads a call file, line by line. `docs/call-files.md` has the format.

use std::collections::HashMap;
use std::io::{BufRead, BufReader, Read};
use std::path::Path;
use std::rc::Rc;

use anyhow::{Context, Result, anyhow, bail, ensure};
use base64::Engine;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

const LONGEST_LINE: u64 = 64 << 20;
/// The most that `zeros`, `any` or a read may ask for.
pub const MOST_BYTES: usize = 512 << 20;

#[derive(Clone, Copy, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Api {
    Webgl1,
    Webgl2,
    Stage3d,
    D3d9,
}

#[derive(Deserialize)]
struct Header {
    api: Api,
}

#[derive(Deserialize)]
pub struct Call {
    #[serde(rename = "call")]
    pub name: String,
    #[serde(default)]
    pub args: Vec<Value>,
    #[serde(rename = "as")]
    pub creates: Option<String>,
}

pub struct CallFile {
    reader: Box<dyn BufRead>,
    text: String,
    /// The number of the line that was read last.
    pub line: usize,
}

impl CallFile {
    pub fn open(path: &Path) -> Result<(Api, Self)> {
        let file = std::fs::File::open(path)?;
        match path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("gz")) {
            true => Self::new(flate2::read::MultiGzDecoder::new(file)),
            false => Self::new(file),
        }
    }

    pub fn new(bytes: impl Read + 'static) -> Result<(Api, Self)> {
        let text = encoding_rs_io::DecodeReaderBytesBuilder::new()
            .encoding(Some(encoding_rs::UTF_8))
            .bom_override(true)
            .build(bytes);
        let mut file = Self { reader: Box::new(BufReader::new(text)), text: String::new(), line: 0 };
        let header: Header =
            file.next()?.context("the file is empty; it must start with a header such as {\"api\":\"webgl2\"}")?;
        Ok((header.api, file))
    }

    /// The next line that is not blank. A lone carriage return ends a line too.
    pub fn next<T: DeserializeOwned>(&mut self) -> Result<Option<T>> {
        loop {
            self.line += 1;
            if !self.read_line().with_context(|| format!("line {}", self.line))? {
                return Ok(None);
            } else if !self.text.trim().is_empty() {
                // Each line is a document of its own, so the parser's line number would always be 1.
                let describe =
                    |error: serde_json::Error| error.to_string().replace(" at line 1 column ", " at column ");
                return serde_json::from_str(&self.text)
                    .map(Some)
                    .map_err(|error| anyhow!("line {}: {}", self.line, describe(error)));
            }
        }
    }

    fn read_line(&mut self) -> Result<bool> {
        let mut bytes = std::mem::take(&mut self.text).into_bytes();
        bytes.clear();
        let ending = loop {
            let available = self.reader.fill_buf()?;
            let len = available.iter().position(|byte| b"\r\n".contains(byte)).unwrap_or(available.len());
            let (ending, ended) = (available.get(len).copied(), available.is_empty());
            bytes.extend_from_slice(&available[..len]);
            self.reader.consume(len + usize::from(ending.is_some()));
            ensure!(bytes.len() as u64 <= LONGEST_LINE, "it is longer than the limit of {} MiB", LONGEST_LINE >> 20);
            if ending.is_some() || ended {
                break ending;
            }
        };
        if ending == Some(b'\r') && self.reader.fill_buf()?.starts_with(b"\n") {
            self.reader.consume(1);
        }
        self.text = String::from_utf8(bytes)?;
        Ok(ending.is_some() || !self.text.is_empty())
    }
}

#[derive(Deserialize)]
#[serde(rename_all = "lowercase")]
enum Spelling {
    Hex(String),
    Base64(String),
    F32(Vec<f32>),
    U16(Vec<u16>),
    U32(Vec<u32>),
    Zeros(usize),
    Any(usize),
}

/// Bytes of an argument, and the size of an element of the typed array that they stand for.
#[derive(Clone)]
pub struct Bytes {
    store: Rc<Vec<u8>>,
    len: usize,
    pub element: usize,
}

impl std::ops::Deref for Bytes {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        &self.store[..self.len]
    }
}

/// What lasts from one line to the next.
#[derive(Default)]
pub struct Scope {
    names: HashMap<String, usize>,
    /// Every `zeros` and every `any` is the start of one of these, so that a long trace takes little memory.
    zeros: Rc<Vec<u8>>,
    noise: Rc<Vec<u8>>,
}

/// An object's name, and a small number that stands for it.
#[derive(Clone)]
pub struct Name {
    pub slot: usize,
    pub text: Rc<str>,
}

/// Takes a call's arguments in order.
pub struct Args<'a> {
    values: std::slice::Iter<'a, Value>,
    call: &'a Call,
    scope: &'a mut Scope,
}

impl<'a> Args<'a> {
    pub fn new(call: &'a Call, scope: &'a mut Scope) -> Self {
        Self { values: call.args.iter(), call, scope }
    }

    pub fn peek(&self) -> Option<&'a Value> {
        self.values.as_slice().first()
    }

    fn position(&self) -> String {
        format!("argument {}", self.call.args.len() - self.values.len())
    }

    pub fn value(&mut self) -> Result<&'a Value> {
        self.values.next().with_context(|| format!("argument {} is missing", self.call.args.len() + 1))
    }

    pub fn take<T: Deserialize<'a>>(&mut self) -> Result<T> {
        T::deserialize(self.value()?).with_context(|| self.position())
    }

    pub fn take_or<T: Deserialize<'a>>(&mut self, default: T) -> Result<T> {
        if self.peek().is_some() { self.take() } else { Ok(default) }
    }

    pub fn finish(self) -> Result<()> {
        ensure!(self.peek().is_none(), "there are too many arguments");
        Ok(())
    }

    pub fn bytes(&mut self) -> Result<Bytes> {
        self.optional_bytes()?.with_context(|| format!("{} must be bytes, not null", self.position()))
    }

    pub fn optional_bytes(&mut self) -> Result<Option<Bytes>> {
        let Some(spelling) = self.take()? else { return Ok(None) };
        let owned = |bytes: Vec<u8>, element| Bytes { len: bytes.len(), store: Rc::new(bytes), element };
        Ok(Some(match spelling {
            Spelling::Hex(text) => owned(hex::decode(text).with_context(|| self.position())?, 1),
            Spelling::Base64(text) => {
                owned(base64::prelude::BASE64_STANDARD.decode(text).with_context(|| self.position())?, 1)
            }
            Spelling::F32(values) => owned(values.into_iter().flat_map(f32::to_le_bytes).collect(), 4),
            Spelling::U16(values) => owned(values.into_iter().flat_map(u16::to_le_bytes).collect(), 2),
            Spelling::U32(values) => owned(values.into_iter().flat_map(u32::to_le_bytes).collect(), 4),
            Spelling::Zeros(len) | Spelling::Any(len) if len > MOST_BYTES => {
                bail!("{len} bytes pass the limit of {} MiB", MOST_BYTES >> 20)
            }
            Spelling::Zeros(len) => prefix(&mut self.scope.zeros, len, |len| vec![0; len]),
            // As floats these are ordinary small numbers, so no driver meets a NaN.
            Spelling::Any(len) => {
                prefix(&mut self.scope.noise, len, |len| (0..len).map(|at| 0x38 + (at % 7) as u8).collect())
            }
        }))
    }

    /// An object that an earlier line has named, or null.
    pub fn optional_object(&mut self) -> Result<Option<Name>> {
        let Some(text) = self.take::<Option<&str>>()? else { return Ok(None) };
        let slot = *self
            .scope
            .names
            .get(text)
            .with_context(|| format!("no earlier call has made an object named {text:?}"))?;
        Ok(Some(Name { slot, text: text.into() }))
    }

    pub fn object(&mut self) -> Result<Name> {
        self.optional_object()?.with_context(|| format!("{} must be an object, not null", self.position()))
    }

    /// The name that `as` gives.
    pub fn created(&mut self) -> Option<Name> {
        let (text, next) = (self.call.creates.as_deref()?, self.scope.names.len());
        Some(Name { slot: *self.scope.names.entry(text.into()).or_insert(next), text: text.into() })
    }
}

fn prefix(store: &mut Rc<Vec<u8>>, len: usize, make: impl Fn(usize) -> Vec<u8>) -> Bytes {
    if store.len() < len {
        *store = Rc::new(make(len.next_power_of_two()));
    }
    Bytes { store: store.clone(), len, element: 1 }
}
