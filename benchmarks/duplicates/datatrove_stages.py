"""datatrove's four MinHash stages. Takes the corpus and the output folder.

It is spared work that ours does not do: normalising text, counting tokens, writing what it removes,
and compressing.
"""

import sys

from datatrove.executor import LocalPipelineExecutor
from datatrove.pipeline.dedup import minhash
from datatrove.pipeline.readers import JsonlReader
from datatrove.pipeline.writers import JsonlWriter
from datatrove.utils.text import TextNormConfig
from datatrove.utils.word_tokenizers import WordTokenizer

from benchmarks.duplicates.settings import BANDS, HASHES_PER_BAND, NGRAM
from benchmarks.peers.arguments import CORES
from mapreduce.pipeline.words import words


class Words(WordTokenizer):
    word_tokenize = staticmethod(words)
    sent_tokenize = span_tokenize = None


def main(source, output):
    as_it_is = TextNormConfig(**dict.fromkeys(vars(TextNormConfig()), False))
    config = minhash.MinhashConfig(NGRAM, BANDS, HASHES_PER_BAND, norm_config=as_it_is)
    reader = JsonlReader(source, glob_pattern="*.jsonl", add_file_path=False)
    stages = [
        (CORES, [reader, minhash.MinhashDedupSignature("signatures", config, Words())]),
        (BANDS, [minhash.MinhashDedupBuckets("signatures", "pairs", config=config)]),
        (1, [minhash.MinhashDedupCluster("pairs", "removed", config)]),
        (
            CORES,
            [reader, minhash.MinhashDedupFilter("removed"), JsonlWriter(output, compression=None)],
        ),
    ]
    for number, (tasks, steps) in enumerate(stages):
        # By default each process would import datatrove again.
        LocalPipelineExecutor(
            steps, tasks, min(tasks, CORES), f"logs/{number}", start_method="fork"
        ).run()


if __name__ == "__main__":
    main(*sys.argv[1:])
