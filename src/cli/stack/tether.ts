// Runs a program for as long as the parent lives. The channel to the parent closes however it dies, SIGKILL included.
import { spawn } from 'node:child_process';

const [program = '', ...args] = process.argv.slice(2);
const child = spawn(program, args, { stdio: 'inherit' });

child.on('spawn', () => process.send?.(child.pid, () => {}));
child.on('exit', (code) => process.exit(code ?? 1));
process.on('disconnect', stop).on('SIGTERM', stop);
if (!process.connected) stop();

function stop(): void {
  child.kill('SIGINT');
  setTimeout(() => child.kill('SIGKILL'), 2000);
}
