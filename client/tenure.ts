import { type IncomingMessage, request as plainRequest } from 'node:http';
import { request as secureRequest } from 'node:https';
import { TenureError } from '../model/problem';
import { Client } from './client';
import { Http, type Token, type Transport } from './http';

export interface ClientOptions {
  /** Such as `http://127.0.0.1:7400`. */
  url: string;
  /** A token, or a function that is asked for the current one before each request. */
  token: Token;
  /** The certificates of the CAs to trust, in PEM form, in place of Node's own. */
  ca?: string;
  /** Ends every request when it aborts. */
  signal?: AbortSignal;
  /** Called before each request that may change something. */
  beforeChange?: () => void;
  /** The service's own certificate, in PEM form. It is then the only one that is trusted, under any host name. */
  certificate?: string;
}

/** The typed client of a Tenure service. */
export class Tenure extends Client {
  constructor(options: ClientOptions) {
    super(new Http(transportTo(options), options.token, options.beforeChange));
  }
}

function transportTo({ url, ca, certificate, signal }: ClientOptions): Transport {
  if (!/^https?:\/\//i.test(url) || !URL.canParse(url)) {
    throw new TenureError(400, `${url} is not a URL such as http://127.0.0.1:7400`);
  }
  const base = new URL(url.replace(/\/*$/, '/'));
  const pinned = certificate && {
    ca: certificate,
    allowPartialTrustChain: true,
    checkServerIdentity: () => undefined,
  };
  return {
    origin: base.origin,
    async exchange({ path, body, ...request }) {
      const response = await new Promise<IncomingMessage>((resolve, reject) => {
        (base.protocol === 'https:' ? secureRequest : plainRequest)(
          base,
          {
            ...request,
            signal: signal ? AbortSignal.any([signal, request.signal]) : request.signal,
            ca,
            ...pinned,
            path: base.pathname + path,
          },
          resolve,
        )
          .on('error', reject)
          .end(body);
      });
      return { status: response.statusCode!, bytes: response };
    },
  };
}
