// Every client, worker and command must be able to read a decision, so its payloads are plain JSON whatever the
// application uses for its own. Tool inputs and outputs are sealed or committed to before they get here.
import { type Client, WorkflowClient } from '@temporalio/client';
import { defaultPayloadConverter, type Payload, type PayloadCodec, type PayloadConverter } from '@temporalio/common';

function isPlain(payload: Payload): boolean {
  if (Object.keys(payload.metadata ?? {}).length !== 1) return false;
  try {
    defaultPayloadConverter.fromPayload(payload);
    // Raw bytes pass the default converter too, and are never ours.
    return Buffer.from(payload.metadata?.encoding ?? []).toString() !== 'binary/plain';
  } catch {
    return false;
  }
}

/** A codec need not accept what it did not encode, so it is shown nothing that is plain. */
function decodeUnlessPlain(codec: PayloadCodec): PayloadCodec['decode'] {
  return async (payloads, context) => {
    const decoded = payloads.map((payload) => (isPlain(payload) ? [payload] : codec.decode([payload], context)));
    return (await Promise.all(decoded)).flat();
  };
}

function readAlsoWith(converter: PayloadConverter): PayloadConverter {
  if (converter === defaultPayloadConverter) return converter;
  return {
    toPayload: (value) => defaultPayloadConverter.toPayload(value),
    fromPayload: (payload, context) =>
      isPlain(payload) ? defaultPayloadConverter.fromPayload(payload) : converter.fromPayload(payload, context),
  };
}

/** The application's client, writing plain JSON, and still reading what the application's own worker has encoded. */
export function withPlainPayloads(client: Client): Client {
  const { payloadConverter, payloadCodecs, failureConverter, externalStorage } =
    client.workflow.options.loadedDataConverter;
  const dataConverter = {
    failureConverter,
    externalStorage: externalStorage && Object.create(externalStorage, { payloadSizeThreshold: { value: Infinity } }),
    payloadConverter: readAlsoWith(payloadConverter),
    payloadCodecs: payloadCodecs.map(
      (codec): PayloadCodec => ({ encode: async (payloads) => payloads, decode: decodeUnlessPlain(codec) }),
    ),
  };
  const workflow = new WorkflowClient({ ...client.workflow.options, connection: client.connection, dataConverter });
  // A new Client would run the connection's plugins again, and they could put a codec back.
  return Object.create(client, { workflow: { value: workflow } });
}
