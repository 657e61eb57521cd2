/** Makes this process's clock wrong by `leadMs`, as on a host whose time is not kept. */
export function skewClock(leadMs) {
  const trueNow = Date.now;
  Date.now = () => trueNow() + leadMs;
  globalThis.Date = new Proxy(Date, {
    construct: (target, args, made) => Reflect.construct(target, args.length > 0 ? args : [Date.now()], made),
  });
}
