import { Client } from '../../../../client/client';
import { Http } from '../../../../client/http';
import type { ClientOptions } from '../../../../client/tenure';
import { transportTo } from '../../deployment';

export class Tenure extends Client {
  constructor({ url, token, beforeChange }: ClientOptions) {
    super(new Http(transportTo(url), token, beforeChange));
  }
}
