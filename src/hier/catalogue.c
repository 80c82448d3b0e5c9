#include "hier/catalogue.h"
#include "hier/network.h"

void catalogue_check(const struct settings *settings)
{
    for (const struct rule *rule = settings->rules; rule < settings->rules + settings->rule_count;
         rule++)
        if (*rule->algorithm && !algorithm_named(node_algorithms, rule->kind, rule->algorithm) &&
            !algorithm_named(network_algorithms, rule->kind, rule->algorithm))
            say("%s has no algorithm \"%s\"; `shmcoll info --algorithms` lists them (ignored)",
                collective_name(rule->kind), rule->algorithm);
}
