import zlib from 'node:zlib';

/** A square RGB PNG. Each row of `pixels` starts with the number of its filter. `options` are zlib's. */
export function encodePng(side, pixels, options) {
  const number = (value) => Buffer.from(value.toString(16).padStart(8, '0'), 'hex');
  const chunk = (type, data) => {
    const body = Buffer.concat([Buffer.from(type), data]);
    return Buffer.concat([number(data.length), body, number(zlib.crc32(body))]);
  };
  return Buffer.concat([
    Buffer.from('89504e470d0a1a0a', 'hex'),
    chunk('IHDR', Buffer.concat([number(side), number(side), Buffer.from([8, 2, 0, 0, 0])])),
    chunk('IDAT', zlib.deflateSync(pixels, options)),
    chunk('IEND', Buffer.alloc(0)),
  ]);
}

/** A square PNG of one grey. */
export function png(shade = 0, side = 8) {
  const row = Buffer.concat([Buffer.from([0]), Buffer.alloc(side * 3, shade)]);
  return encodePng(side, Buffer.concat(Array(side).fill(row)));
}
