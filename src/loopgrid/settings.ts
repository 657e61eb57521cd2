export interface CoreSettings {
  baseUrl: string;
  apiKey?: string;
  workspaceId: string;
}

/** Core's address, key and workspace, or undefined if no address is set. */
export function coreSettingsIn(env: Record<string, string | undefined>): CoreSettings | undefined {
  const { LOOPGRID_BASE_URL: baseUrl, LOOPGRID_API_KEY: apiKey, LOOPGRID_WORKSPACE_ID: workspaceId } = env;
  return baseUrl?.trim()
    ? { baseUrl: baseUrl.trim(), apiKey, workspaceId: workspaceId?.trim() || 'default' }
    : undefined;
}
