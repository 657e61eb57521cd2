import { Certificate, ContentInfo, SignedData, TimeStampResp, TSTInfo } from 'pkijs';
import { FILES } from '../loopgrid/bundle-format.ts';
import { Fatal } from './findings.ts';
import { certificatesIn } from './trust.ts';

const SHA_256 = '2.16.840.1.101.3.4.2.1';
const TST_INFO = '1.2.840.113549.1.9.16.1.4';
const EXTENDED_KEY_USAGE = '2.5.29.37';
const TIME_STAMPING = '1.3.6.1.5.5.7.3.8';

export interface Timestamp {
  time: string;
  /** Whether its signer's certificate leads to one of the given authorities. */
  trusted: boolean;
}

const wrong = (reason: string): Fatal => new Fatal('timestamp', FILES.timestamp, reason);

function parse(response: Uint8Array): { token: SignedData; info: TSTInfo } {
  try {
    const { status, timeStampToken } = TimeStampResp.fromBER(Uint8Array.from(response));
    const token = new SignedData({ schema: timeStampToken?.content });
    const { eContentType, eContent } = token.encapContentInfo;
    // 0 is "granted", and 1 "granted with changes".
    if (status.status > 1 || eContentType !== TST_INFO || !eContent) throw new Error('No token');
    return { token, info: TSTInfo.fromBER(eContent.getValue()) };
  } catch {
    throw wrong('it is not a granted RFC 3161 timestamp');
  }
}

/** Checks that an RFC 3161 response stamps `hash`, and that a timestamping certificate, valid at the time, signed it. */
export async function checkTimestamp(response: Uint8Array, hash: string, tsaCa?: string): Promise<Timestamp> {
  const { token, info } = parse(response);
  const { hashAlgorithm, hashedMessage } = info.messageImprint;
  if (hashAlgorithm.algorithmId !== SHA_256 || Buffer.from(hashedMessage.getValue()).toString('hex') !== hash) {
    throw wrong("it stamps something other than the checkpoint's chain hash");
  }

  const trusted = tsaCa !== undefined;
  const trustedCerts = trusted ? certificatesIn(tsaCa).map(({ raw }) => Certificate.fromBER(Uint8Array.from(raw))) : [];
  // Given a timestamp, the library wants the data behind the hash, which a bundle need not hold. It is checked above.
  token.encapContentInfo.eContentType = ContentInfo.DATA;
  const { signatureVerified, signerCertificate } = await token
    .verify({ signer: 0, trustedCerts, checkChain: trusted, checkDate: info.genTime, extendedMode: true })
    .catch((error: Error) => {
      throw wrong(`its signer could not be confirmed (${error.message})`);
    });
  if (!signatureVerified) throw wrong('its signature is wrong');
  const usage = signerCertificate?.extensions?.find(({ extnID }) => extnID === EXTENDED_KEY_USAGE)?.parsedValue;
  if (!usage?.keyPurposes?.includes(TIME_STAMPING)) throw wrong("its signer's certificate is not for timestamps");
  return { time: info.genTime.toISOString(), trusted };
}
