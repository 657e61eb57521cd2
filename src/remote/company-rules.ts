import type { ChangeResult, CompanyRules, InForce, Trial } from '../rules/company.ts';
import type { FreezeRequest } from '../rules/freezes.ts';
import type { ServerConnection } from './server.ts';

/** The company's rules, through the server. */
export class RemoteRules implements CompanyRules {
  constructor(private readonly server: ServerConnection) {}

  show(): Promise<InForce> {
    return this.server.get('/v1/rules', {});
  }

  try(text: string, since: Date): Promise<Trial> {
    return this.server.post('/v1/rules/try', { text, since });
  }

  apply(text: string): Promise<ChangeResult> {
    return this.server.post('/v1/rules', { text });
  }

  freeze(request: FreezeRequest): Promise<ChangeResult> {
    return this.server.post('/v1/freeze', request);
  }

  unfreeze(request: FreezeRequest): Promise<ChangeResult> {
    return this.server.post('/v1/unfreeze', request);
  }
}
