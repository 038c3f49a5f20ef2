//! Thrift calls without generated code: a few calls do not justify the metastore's thousands of types.

use std::io::{BufReader, Write};
use std::net::{TcpStream, ToSocketAddrs};
use std::time::Duration;

use thrift::protocol::{
    TBinaryInputProtocol, TBinaryOutputProtocol, TFieldIdentifier, TInputProtocol, TListIdentifier, TMapIdentifier,
    TMessageIdentifier, TMessageType, TOutputProtocol, TType,
};

/// A table's grants lie at depth 8.
const MAX_DEPTH: u8 = 16;

/// A value that is read can be written again unchanged, unless it holds one that was skipped.
#[derive(Clone)]
pub enum Value {
    Text(String),
    Bool(bool),
    Int(i32),
    Long(i64),
    List(TType, Vec<Value>),
    Map([TType; 2], Vec<(Value, Value)>),
    Struct(Vec<(i16, Value)>),
    /// A struct's member of this kind is left out, which a metastore takes as its default.
    Skipped,
}

impl Value {
    pub fn texts<'a>(texts: impl IntoIterator<Item = &'a str>) -> Self {
        Self::List(TType::String, texts.into_iter().map(Self::from).collect())
    }

    pub fn text_map<'a>(pairs: impl IntoIterator<Item = (&'a str, &'a str)>) -> Self {
        Self::Map([TType::String; 2], pairs.into_iter().map(|(key, value)| (key.into(), value.into())).collect())
    }

    /// A struct with this member in the place of any that it had.
    pub fn with(self, id: i16, value: Self) -> Self {
        let Self::Struct(fields) = self else { return Self::Struct(vec![(id, value)]) };
        Self::Struct(fields.into_iter().filter(|(known, _)| *known != id).chain([(id, value)]).collect())
    }

    pub fn field(&self, id: i16) -> &Self {
        let Self::Struct(fields) = self else { return &Self::Skipped };
        fields.iter().find(|(known, _)| *known == id).map_or(&Self::Skipped, |(_, value)| value)
    }

    pub fn text(&self) -> &str {
        if let Self::Text(text) = self { text } else { "" }
    }

    pub fn items(&self) -> &[Self] {
        if let Self::List(_, items) = self { items } else { &[] }
    }

    pub fn pairs(&self) -> &[(Self, Self)] {
        if let Self::Map(_, pairs) = self { pairs } else { &[] }
    }

    fn kind(&self) -> TType {
        match self {
            Self::Text(_) => TType::String,
            Self::Int(_) => TType::I32,
            Self::Bool(_) => TType::Bool,
            Self::Long(_) => TType::I64,
            Self::List(..) => TType::List,
            Self::Map(..) => TType::Map,
            Self::Struct(_) => TType::Struct,
            Self::Skipped => TType::Void,
        }
    }

    fn write(&self, out: &mut impl TOutputProtocol) -> thrift::Result<()> {
        match self {
            Self::Text(text) => out.write_string(text),
            Self::Int(number) => out.write_i32(*number),
            Self::Bool(flag) => out.write_bool(*flag),
            Self::Long(number) => out.write_i64(*number),
            Self::List(kind, items) => {
                out.write_list_begin(&TListIdentifier::new(*kind, items.len() as i32))?;
                items.iter().try_for_each(|item| item.write(out))
            }
            Self::Map([keys, values], pairs) => {
                out.write_map_begin(&TMapIdentifier::new(*keys, *values, pairs.len() as i32))?;
                pairs.iter().flat_map(|(key, value)| [key, value]).try_for_each(|item| item.write(out))
            }
            Self::Struct(fields) => {
                for (id, value) in fields.iter().filter(|(_, value)| !matches!(value, Self::Skipped)) {
                    out.write_field_begin(&TFieldIdentifier::new("", value.kind(), *id))?;
                    value.write(out)?;
                }
                out.write_field_stop()
            }
            Self::Skipped => Err(thrift::new_application_error(
                thrift::ApplicationErrorKind::Unknown,
                "its entry holds a value of an unknown kind",
            )),
        }
    }

    fn read(input: &mut impl TInputProtocol, kind: TType, depth: u8) -> thrift::Result<Self> {
        Ok(match kind {
            TType::String => Self::Text(String::from_utf8_lossy(&input.read_bytes()?).into_owned()),
            TType::Bool => Self::Bool(input.read_bool()?),
            TType::I32 => Self::Int(input.read_i32()?),
            TType::I64 => Self::Long(input.read_i64()?),
            TType::List if depth < MAX_DEPTH => {
                let list = input.read_list_begin()?;
                let items = (0..list.size).map(|_| Self::read(input, list.element_type, depth + 1));
                Self::List(list.element_type, items.collect::<Result<_, _>>()?)
            }
            TType::Map if depth < MAX_DEPTH => {
                let map = input.read_map_begin()?;
                let kinds = [map.key_type, map.value_type].map(|kind| kind.unwrap_or(TType::Void));
                let mut read = |kind: TType| Self::read(input, kind, depth + 1);
                let pairs = (0..map.size).map(|_| Ok((read(kinds[0])?, read(kinds[1])?)));
                Self::Map(kinds, pairs.collect::<thrift::Result<_>>()?)
            }
            TType::Struct if depth < MAX_DEPTH => {
                let mut fields = Vec::new();
                loop {
                    let field = input.read_field_begin()?;
                    if field.field_type == TType::Stop {
                        break Self::Struct(fields);
                    }
                    fields.push((field.id.unwrap_or_default(), Self::read(input, field.field_type, depth + 1)?));
                }
            }
            _ => input.skip(kind).map(|()| Self::Skipped)?,
        })
    }
}

impl From<&str> for Value {
    fn from(text: &str) -> Self {
        Self::Text(text.to_owned())
    }
}

/// The binary protocol on a plain socket. It blocks.
pub struct Connection {
    socket: TcpStream,
    input: TBinaryInputProtocol<BufReader<TcpStream>>,
}

impl Connection {
    pub fn open(address: &str) -> std::io::Result<Self> {
        let mut socket = Err(std::io::ErrorKind::NotFound.into());
        for address in address.to_socket_addrs()? {
            socket = socket.or_else(|_| TcpStream::connect_timeout(&address, Duration::from_secs(10)));
        }
        let socket = socket?;
        socket.set_read_timeout(Some(Duration::from_secs(60)))?;
        Ok(Self { input: TBinaryInputProtocol::new(BufReader::new(socket.try_clone()?), true), socket })
    }

    /// The one field of the reply: 0 for the result, or else the number of the exception that it holds.
    pub fn call(&mut self, method: &str, arguments: Vec<(i16, Value)>) -> thrift::Result<(i16, Value)> {
        let mut message = Vec::new();
        let mut out = TBinaryOutputProtocol::new(&mut message, true);
        out.write_message_begin(&TMessageIdentifier::new(method, TMessageType::Call, 0))?;
        Value::Struct(arguments).write(&mut out)?;
        self.socket.write_all(&message)?;

        if self.input.read_message_begin()?.message_type == TMessageType::Exception {
            return Err(thrift::Error::read_application_error_from_in_protocol(&mut self.input)?.into());
        }
        match Value::read(&mut self.input, TType::Struct, 0)? {
            Value::Struct(mut fields) if !fields.is_empty() => Ok(fields.remove(0)),
            _ => Ok((0, Value::Skipped)),
        }
    }
}
