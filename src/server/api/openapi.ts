import * as z from 'zod';
import { problemAnswer } from './answers.ts';
import type { Route } from './route.ts';

type JsonSchema = z.core.JSONSchema.BaseSchema;

function schemaOf(schema: z.ZodType): JsonSchema {
  const { $schema: _dialect, ...rest } = z.toJSONSchema(schema, { io: 'input' });
  return rest;
}

const json = (schema: z.ZodType): object => ({ 'application/json': { schema: schemaOf(schema) } });

function operationOf({ name, method, path, summary, roles, request, answer }: Route): object {
  const query = method === 'get' ? Object.entries(schemaOf(request).properties ?? {}) : [];
  const id = { name: 'id', in: 'path', required: true, schema: { type: 'string' } };
  return {
    operationId: name,
    summary,
    description: `Roles: ${roles.join(', ')}.`,
    security: [{ token: roles }],
    parameters: [
      ...(path.includes(':id') ? [id] : []),
      ...query.map(([name, schema]) => ({ name, in: 'query', schema })),
    ],
    ...(method === 'post' && { requestBody: { required: true, content: json(request) } }),
    responses: {
      200: { description: 'Done', content: answer === 'zip' ? { 'application/zip': {} } : json(answer) },
      default: { $ref: '#/components/responses/Problem' },
    },
  };
}

export function openApiDocument(routes: Route[]): object {
  const paths: Record<string, object> = {};
  for (const route of routes) {
    const path = route.path.replace(':id', '{id}');
    paths[path] = { ...paths[path], [route.method]: operationOf(route) };
  }
  return {
    openapi: '3.1.0',
    info: { title: 'loopgrid-temporal', version: '1' },
    paths,
    components: {
      securitySchemes: { token: { type: 'http', scheme: 'bearer' } },
      responses: { Problem: { description: 'A failure, with its cause', content: json(problemAnswer) } },
    },
  };
}
