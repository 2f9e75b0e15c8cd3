import assert from "node:assert/strict";
import { setTimeout } from "node:timers/promises";
import Redis from "ioredis";
import { RateLimiterRedis } from "rate-limiter-flexible";
import { createClient } from "redis";

async function main(port) {
    const address = { host: "127.0.0.1", port };
    const ioredis = new Redis(address);
    const nodeRedis = await createClient({ socket: address }).connect();
    const stores = [{ storeClient: ioredis }, { storeClient: nodeRedis, useRedisPackage: true }];

    // Two processes of one application share an allowance.
    const limiters = stores.map((store) => new RateLimiterRedis({ ...store, points: 10, duration: 600 }));
    const attempts = await Promise.allSettled(Array.from({ length: 40 }, (_, at) => limiters[at % 2].consume("user")));
    const remaining = attempts.filter(({ value }) => value).map(({ value }) => value.remainingPoints);
    assert.deepEqual(remaining.sort(), [0, 1, 2, 3, 4, 5, 6, 7, 8, 9]);
    assert.equal(attempts.filter(({ reason }) => reason && reason.msBeforeNext > 500000).length, 30);

    for (const limiter of limiters) {
        await limiter.delete("user");
        await limiter.penalty("user", 7);
        await limiter.reward("user", 3);
        assert.equal((await limiter.get("user")).consumedPoints, 4);
        await limiter.block("user", 6000);
        await assert.rejects(limiter.consume("user"), (refusal) => refusal.msBeforeNext > 5000000);
    }

    const brief = new RateLimiterRedis({ ...stores[0], points: 1, duration: 1, keyPrefix: "brief" });
    await brief.consume("user");
    while (await brief.get("user")) await setTimeout(20);
    assert.equal((await brief.consume("user")).isFirstInDuration, true);

    await Promise.all([ioredis.quit(), nodeRedis.close()]);
}

main(Number(process.argv[2])).then(() => console.log("done"));
