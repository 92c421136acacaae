import type { Claims } from '../../../kubernetes/serving/claims';
import { fromPem } from './x509';

export const claimsIn = async (pem: string) => fromPem<Claims>(pem);
