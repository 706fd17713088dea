//! Input cut into lines of a bounded length.

use bytes::BytesMut;
use std::io;
use tokio::io::{AsyncRead, AsyncWrite, AsyncWriteExt, BufWriter};
use tokio::sync::mpsc::{UnboundedSender, unbounded_channel};
use tokio::task::JoinHandle;
use tokio_util::codec::{Decoder, FramedRead, LinesCodec, LinesCodecError};

const BUFFER_BYTES: usize = 64 * 1024;

/// A line, or what is wrong with it. The lines after a bad one can still be read.
pub type Line = Result<String, String>;

pub type Lines<R> = FramedRead<R, Codec>;

pub fn read<R: AsyncRead>(input: R, max_bytes: usize) -> Lines<R> {
    let codec = Codec(LinesCodec::new_with_max_length(max_bytes));
    FramedRead::with_capacity(input, codec, BUFFER_BYTES)
}

/// Gives a bad line as an item, since an error would end the stream.
pub struct Codec(LinesCodec);

impl Codec {
    fn judge(&self, decoded: Result<Option<String>, LinesCodecError>) -> Option<Line> {
        let limit = self.0.max_length() >> 20;
        decoded.transpose().map(|line| {
            line.map_err(|error| match error {
                LinesCodecError::MaxLineLengthExceeded => {
                    format!("a line is over the limit of {limit} MiB")
                }
                LinesCodecError::Io(_) => "a line is not UTF-8".to_owned(),
            })
        })
    }
}

impl Decoder for Codec {
    type Item = Line;
    type Error = io::Error;

    fn decode(&mut self, buffer: &mut BytesMut) -> io::Result<Option<Line>> {
        let decoded = self.0.decode(buffer);
        // What is left would keep a long line's memory for as long as the input lasts.
        if matches!(&decoded, Ok(Some(line)) if line.len() > 16 * BUFFER_BYTES) {
            *buffer = BytesMut::from(&buffer[..]);
        }
        Ok(self.judge(decoded))
    }

    fn decode_eof(&mut self, buffer: &mut BytesMut) -> io::Result<Option<Line>> {
        let decoded = self.0.decode_eof(buffer);
        Ok(self.judge(decoded))
    }
}

/// Starts a task that writes the lines sent to it, each with its line break. It ends when every sender has gone and
/// all is written.
pub fn write(
    output: impl AsyncWrite + Send + Unpin + 'static,
) -> (UnboundedSender<String>, JoinHandle<io::Result<()>>) {
    let (lines, mut queued) = unbounded_channel::<String>();
    let writer = tokio::spawn(async move {
        let mut output = BufWriter::with_capacity(BUFFER_BYTES, output);
        while let Some(line) = queued.recv().await {
            output.write_all(line.as_bytes()).await?;
            output.write_all(b"\n").await?;
            if queued.is_empty() {
                output.flush().await?;
            }
        }
        Ok(())
    });
    (lines, writer)
}

#[cfg(test)]
mod tests {
    use futures_util::StreamExt;

    #[tokio::test]
    async fn a_bad_line_is_named_and_the_next_is_read() {
        let input = [&[b'x'; (1 << 20) + 1][..], b"\n\xff\nnext\r\n"].concat();
        let lines = super::read(&input[..], 1 << 20).map(Result::unwrap);
        assert_eq!(
            lines.collect::<Vec<_>>().await,
            [
                Err("a line is over the limit of 1 MiB".into()),
                Err("a line is not UTF-8".into()),
                Ok("next".into())
            ]
        );
    }
}
