export const BUNDLE_SCHEMA = 'loopgrid/evidence-bundle/2';
export const ATTESTATION_SCHEMA = 'loopgrid/bundle-attestation/1';

/** The files of a bundle, under the names that its manifest gives them. */
export const FILES = {
  decision: 'decision.json',
  signed_events: 'events.jsonl',
  chain_witnesses: 'chain-witness.jsonl',
  signer: 'signer.json',
  verification: 'verification.json',
  lifecycle: 'lifecycle.json',
  policy: 'policy/policy.json',
  public_key: 'public-key.pem',
  report: 'report.html',
  readme: 'README.txt',
  bundle_attestation: 'bundle-attestation.json',
  disclosures: 'disclosures.jsonl',
  timestamp: 'timestamp.tsr',
} as const;

export const MANIFEST = 'manifest.json';
