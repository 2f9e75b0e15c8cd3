import assert from "node:assert/strict";
import { FlowProducer, Queue, QueueEvents, Worker } from "bullmq";

async function main(port) {
    const connection = { host: "127.0.0.1", port };
    const queue = new Queue("mail", { connection });
    const events = new QueueEvents("mail", { connection });
    const flows = new FlowProducer({ connection });
    await events.waitUntilReady();
    const runs = [];
    const handle = async (job) => {
        runs.push(job.name);
        if (job.name === "flaky" && job.attemptsMade < 2) throw new Error("not yet");
        return job.name === "parent" ? Object.values(await job.getChildrenValues()) : Date.now();
    };
    const worker = new Worker("mail", handle, { connection });

    const flaky = await queue.add("flaky", {}, { attempts: 3, backoff: { type: "fixed", delay: 20 } });
    await flaky.waitUntilFinished(events);
    const later = await queue.add("later", {}, { delay: 200 });
    assert.ok((await later.waitUntilFinished(events)) >= later.timestamp + 200);
    const children = [{ name: "child", queueName: "mail" }];
    const flow = await flows.add({ name: "parent", queueName: "mail", children });
    assert.equal((await flow.job.waitUntilFinished(events)).length, 1);

    assert.deepEqual(runs, ["flaky", "flaky", "flaky", "later", "child", "parent"]);
    assert.deepEqual(await queue.getJobCounts("completed", "failed"), { completed: 4, failed: 0 });
    await Promise.all([worker, events, flows, queue].map((each) => each.close()));
}

main(Number(process.argv[2])).then(() => console.log("done"));
