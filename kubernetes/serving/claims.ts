// Reads a PKCS #10 request. The cluster's signer reads the same bytes, so whatever two parsers could disagree on is refused.

/** What a certificate would say of its holder. */
export interface Claims {
  commonNames: string[];
  organizations: string[];
  /** The subject's alternative names, with types such as `dns` and `ip`. */
  names: readonly { type: string; value: string }[];
}

const ONE_BLOCK =
  /^-----BEGIN CERTIFICATE REQUEST-----\r?\n([A-Za-z0-9+/=\r\n]+)-----END CERTIFICATE REQUEST-----\s*$/;
const SUBJECT_ALT_NAME = '2.5.29.17';

/** Returns nothing for a request that is not as plain as a kubelet's. */
export async function claimsIn(pem: string): Promise<Claims | undefined> {
  // Only a process that approves a request pays for loading this.
  const x509 = await import('@peculiar/x509');
  try {
    const request = new x509.Pkcs10CertificateRequest(Buffer.from(ONE_BLOCK.exec(pem)![1]!, 'base64'));
    // This library looks for extensions only in the first attribute, and Go's in all of them.
    if (request.attributes.length !== 1 || request.attributes[0]!.values.length !== 1) return undefined;
    return {
      commonNames: request.subjectName.getField('CN'),
      organizations: request.subjectName.getField('O'),
      names: request
        .getExtensions(SUBJECT_ALT_NAME)
        .flatMap(({ rawData }) => new x509.SubjectAlternativeNameExtension(rawData).names.toJSON()),
    };
  } catch {
    return undefined;
  }
}
