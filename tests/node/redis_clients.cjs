// Uses examples/kv through ioredis and node-redis, over RESP2 and RESP3. The argument is its port.
const assert = require("node:assert/strict");
const { Redis } = require("ioredis");
const { createClient } = require("redis");

const [host, port] = ["127.0.0.1", Number(process.argv[2])];

/**
 * @param {Redis | import("redis").RedisClientType<{}, {}, {}, 2 | 3>} client
 * @param {string} name
 */
async function use(client, name) {
  client.on("error", (error) => assert.fail(error));
  await client.connect();
  assert.equal(await client.get(name), null);
  assert.equal(await client.set(name, "41"), "OK");
  assert.equal(await client.incr(name), 42);
  assert.equal(await client.get(name), "42");
  assert.match(await client.info(), /^loading:0\r$/m);
  assert.equal(await client.quit(), "OK");
  console.log(name);
}

(async () => {
  for (const version of /** @type {const} */ ([2, 3])) {
    await use(new Redis({ host, port, protocol: version, lazyConnect: true }), `ioredis/${version}`);
    await use(createClient({ socket: { host, port }, RESP: version }), `node-redis/${version}`);
  }
})();
