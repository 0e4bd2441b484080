//! The framing of a worker's gRPC stream: each message follows a flag for compression and its length.
//!
//! tonic does this for the other services. But it keeps a buffer in each direction for as long as a stream lasts, as
//! large as the last burst of messages. For workers those would be a tenth of the coordinator's memory.

use std::convert::Infallible;

use fleetramp_proto::channel::MAX_MESSAGE_BYTES;
use futures_util::{Stream, StreamExt, stream};
use http_body_util::{BodyExt, StreamBody};
use hyper::body::Frame;
use hyper::header::{CONTENT_TYPE, HeaderValue};
use hyper::{HeaderMap, Response};
use prost::Message;
use prost::bytes::{Buf, BufMut, Bytes, BytesMut};
use tokio_util::codec::{Decoder, LengthDelimitedCodec};
use tonic::Status;
use tonic::body::Body;
use tonic::metadata::GRPC_CONTENT_TYPE;

const NOT_COMPRESSED: u8 = 0;
const HEADER_BYTES: usize = 5;

/// The messages of a request.
pub(super) struct Incoming {
    body: Body,
    codec: LengthDelimitedCodec,
    /// This holds no memory between messages.
    unread: BytesMut,
}

impl Incoming {
    pub(super) fn new(body: Body) -> Self {
        let codec = LengthDelimitedCodec::builder()
            .length_field_offset(1)
            .length_adjustment(HEADER_BYTES as isize)
            .num_skip(0)
            .max_frame_length(MAX_MESSAGE_BYTES)
            .new_codec();
        Self { body, codec, unread: BytesMut::new() }
    }

    /// Waits for a message, and returns all that came with it. The list is empty once the other side has ended.
    pub(super) async fn next_burst<M: Message + Default>(&mut self) -> Result<Vec<M>, Status> {
        let mut messages = Vec::new();
        while messages.is_empty() {
            let frame = match self.body.frame().await.transpose()? {
                Some(frame) => frame,
                None if self.unread.is_empty() => break,
                None => return Err(Status::internal("the stream ended inside a message")),
            };
            self.unread.extend_from_slice(&frame.into_data().unwrap_or_default());
            while let Some(mut message) = self.codec.decode(&mut self.unread).map_err(|_| too_long())? {
                if message[0] != NOT_COMPRESSED {
                    return Err(Status::unimplemented("a worker's messages must not be compressed"));
                }
                message.advance(HEADER_BYTES);
                messages.push(M::decode(&message[..]).map_err(|error| Status::internal(error.to_string()))?);
            }
        }
        self.unread = BytesMut::from(&self.unread[..]);
        Ok(messages)
    }
}

fn too_long() -> Status {
    Status::out_of_range(format!("a message is longer than {MAX_MESSAGE_BYTES} bytes"))
}

/// Makes a response that sends each burst in one write, and ends well after the last.
pub(super) fn respond<M: Message>(bursts: impl Stream<Item = Vec<M>> + Send + 'static) -> Response<Body> {
    let ends_well = || {
        Frame::trailers(HeaderMap::from_iter([(
            Status::GRPC_STATUS,
            HeaderValue::from(tonic::Code::Ok as i32),
        )]))
    };
    let frames =
        bursts.map(|burst| Frame::data(encode(&burst))).chain(stream::once(async move { ends_well() }));
    let mut response = Response::new(Body::new(StreamBody::new(frames.map(Ok::<_, Infallible>))));
    response.headers_mut().insert(CONTENT_TYPE, GRPC_CONTENT_TYPE);
    response
}

fn encode(messages: &[impl Message]) -> Bytes {
    let mut bytes =
        Vec::with_capacity(messages.iter().map(|message| HEADER_BYTES + message.encoded_len()).sum());
    for message in messages {
        bytes.put_u8(NOT_COMPRESSED);
        bytes.put_u32(message.encoded_len() as u32);
        // Only a buffer that cannot grow makes this fail.
        let _ = message.encode(&mut bytes);
    }
    bytes.into()
}

#[cfg(test)]
mod tests {
    use futures_util::FutureExt;
    use tonic::Code;

    use super::*;

    /// These are the strings "ab" and "c", as the gRPC specification frames protobuf's `StringValue`.
    const TWO_MESSAGES: &[u8] = b"\0\0\0\0\x04\x0a\x02ab\0\0\0\0\x03\x0a\x01c";

    fn read(bytes: &'static [u8], frame_bytes: usize) -> Result<Vec<String>, Code> {
        let frames =
            bytes.chunks(frame_bytes).map(|part| Ok::<_, Infallible>(Frame::data(Bytes::from(part))));
        let (mut incoming, mut all) =
            (Incoming::new(Body::new(StreamBody::new(stream::iter(frames)))), Vec::new());
        loop {
            let burst = incoming.next_burst().now_or_never().unwrap().map_err(|status| status.code())?;
            if burst.is_empty() {
                assert_eq!(incoming.unread.capacity(), incoming.unread.len());
                return Ok(all);
            }
            all.extend(burst);
        }
    }

    #[test]
    fn messages_are_framed_as_specified_and_read_wherever_the_frames_part() {
        let messages = ["ab".to_owned(), "c".to_owned()];
        assert_eq!(encode(&messages), TWO_MESSAGES);
        for frame_bytes in 1..=TWO_MESSAGES.len() {
            assert_eq!(read(TWO_MESSAGES, frame_bytes).unwrap(), messages, "{frame_bytes}");
        }
    }

    #[test]
    fn a_message_that_is_cut_short_is_an_error() {
        assert_eq!(read(&TWO_MESSAGES[..16], 100), Err(Code::Internal));
    }

    #[test]
    fn a_message_that_is_too_long_compressed_or_damaged_is_refused() {
        assert_eq!(read(b"\0\x01\0\0\x01", 100), Err(Code::OutOfRange));
        assert_eq!(read(b"\x01\0\0\0\x03\x0a\x01c", 100), Err(Code::Unimplemented));
        assert_eq!(read(b"\0\0\0\0\x03\x0a\x02c", 100), Err(Code::Internal));
    }
}
