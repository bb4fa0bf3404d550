import { BlockList, isIP } from 'node:net';

const ALWAYS_DIRECT = ['127.0.0.0/8', '::1'];

/** The proxy that kubectl would take from the environment. Go never sends a loopback address through one. */
export function proxyFor(server: URL, env: NodeJS.ProcessEnv): string | undefined {
  const variable = (name: string): string => env[name.toUpperCase()] || env[name] || '';
  const proxy = variable(server.protocol === 'https:' ? 'https_proxy' : 'http_proxy');
  const direct = [...ALWAYS_DIRECT, ...variable('no_proxy').toLowerCase().split(',')];
  if (!proxy || server.hostname === 'localhost' || direct.some((entry) => covers(entry.trim(), server)))
    return undefined;
  return proxy.includes('://') ? proxy : `http://${proxy}`;
}

/** An entry is `*`, an address, a range, a domain, or `.domain` for its subdomains only, with or without a port. */
function covers(entry: string, { hostname, port, protocol }: URL): boolean {
  const host = hostname.replace(/^\[|\]$/g, '');
  const [, address = '', bits] = /^(.*?)(?:\/(\d+))?$/.exec(entry) ?? [];
  if (isIP(address)) return isIP(host) === isIP(address) && isInRange(host, address, bits);
  const [, name = '', wantedPort] = /^\*?\[?(.*?)\]?(?::(\d+))?$/.exec(entry) ?? [];
  if (wantedPort && wantedPort !== (port || (protocol === 'https:' ? '443' : '80'))) return false;
  return (
    entry === '*' || (name !== '' && (name.startsWith('.') ? host : `.${host}`).endsWith(name.replace(/^\.?/, '.')))
  );
}

function isInRange(host: string, address: string, bits: string | undefined): boolean {
  const [family, most] = isIP(address) === 6 ? (['ipv6', 128] as const) : (['ipv4', 32] as const);
  const range = new BlockList();
  range.addSubnet(address, Math.min(Number(bits ?? most), most), family);
  return range.check(host, family);
}
