//! What the client and the server share for the gRPC binding.
//!
//! The rest of the code works on JSON, whatever the binding. So tonic only frames each message's
//! bytes, and a [`Transcoder`] converts those bytes to and from JSON.

mod nulls;
mod status;
mod transcoder;
mod value_count;

pub use transcoder::Transcoder;

use bytes::{Buf, BufMut, Bytes};
use tonic::codec::{DecodeBuf, Decoder, EncodeBuf, Encoder};

/// The prefix of every method's path. The method's name follows it.
pub const SERVICE_PATH: &str = "/lf.a2a.v1.A2AService/";
/// The largest message that is read. Protobuf carries a file's bytes as they are, so this holds as
/// large a file as the limit on JSON does.
pub const MAX_MESSAGE_BYTES: usize = crate::MAX_BODY_BYTES / 4 * 3;

/// A tonic codec that passes each message's bytes through unchanged.
#[derive(Clone, Copy, Debug)]
pub struct RawBytesCodec;

impl Encoder for RawBytesCodec {
    type Item = Bytes;
    type Error = tonic::Status;

    fn encode(&mut self, message: Bytes, buffer: &mut EncodeBuf<'_>) -> Result<(), tonic::Status> {
        buffer.put(message);
        Ok(())
    }
}

impl Decoder for RawBytesCodec {
    type Item = Bytes;
    type Error = tonic::Status;

    fn decode(&mut self, buffer: &mut DecodeBuf<'_>) -> Result<Option<Bytes>, tonic::Status> {
        Ok(Some(buffer.copy_to_bytes(buffer.remaining())))
    }
}
