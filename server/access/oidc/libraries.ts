// These are loaded at their first use, so an installation without single sign-on pays nothing for them.
import type * as Jose from 'jose';
import type * as OpenId from 'openid-client';
import { importModule } from '../../../io/import-module';

export const loadJose = (): Promise<typeof Jose> => importModule('jose');
export const loadOpenId = (): Promise<typeof OpenId> => importModule('openid-client');
