import { promisify } from 'node:util';
import { brotliCompress, brotliDecompress, constants } from 'node:zlib';
import type { Payload, PayloadCodec } from '@temporalio/common';

const ENCODING = 'binary/brotli';
const INNER_ENCODING = 'compressed-encoding';

/** Anything smaller stays readable in the Temporal UI. */
const LEAST_BYTES = 512 * 1024;

const params = { [constants.BROTLI_PARAM_QUALITY]: 5, [constants.BROTLI_PARAM_LGWIN]: 24 };

/**
 * Compresses very large payloads. Temporal terminates a workflow that passes more than 2 MiB to its next run, and the
 * state of the largest pool, or of all address pools, is more than that.
 */
export class Compression implements PayloadCodec {
  encode(payloads: Payload[]): Promise<Payload[]> {
    return Promise.all(
      payloads.map(async (payload) => {
        const { metadata, data } = payload;
        if (!data || data.length < LEAST_BYTES) return payload;
        return {
          metadata: { ...metadata, encoding: Buffer.from(ENCODING), [INNER_ENCODING]: metadata!.encoding! },
          data: await promisify(brotliCompress)(data, { params }),
        };
      }),
    );
  }

  decode(payloads: Payload[]): Promise<Payload[]> {
    return Promise.all(
      payloads.map(async (payload) => {
        const { [INNER_ENCODING]: encoding, ...metadata } = payload.metadata ?? {};
        if (!encoding) return payload;
        return {
          metadata: { ...metadata, encoding },
          data: await promisify(brotliDecompress)(payload.data!),
        };
      }),
    );
  }
}
